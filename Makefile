# The demos listen on 127.0.0.1:$(PORT), and count in Redis if REDIS_URL is set.
PORT ?= 8080
export PORT

.PHONY: help caddy cli run run-traefik rush test lint bench

help:
	@echo 'make caddy        build bin/caddy: the newest Caddy, with peakquota'
	@echo 'make cli          build bin/peakquota'
	@echo 'make run          serve the demo API through Caddy (PORT=8080, REDIS_URL=...)'
	@echo 'make run-traefik  serve it through Traefik'
	@echo 'make rush         show an overloaded API without and with capacity auto (UI=1 serves the page too)'
	@echo 'make test         run the tests (TESTS=./..., TESTFLAGS=...)'
	@echo 'make lint         run golangci-lint and actionlint'
	@echo 'make bench        measure both proxies, their speed and the rush (BENCHFLAGS=...)'

caddy:
	@echo 'Building Caddy with peakquota; the first time takes a few minutes.'
	go -C xcaddy/newest build -o ../../bin/caddy github.com/peakquota/peakquota/xcaddy

# The CLI reads Caddyfiles with Caddy's own parser, so it gets the newest too.
cli:
	go -C xcaddy/newest build -ldflags="-s -X main.version=$$(git describe --tags --always --dirty 2>/dev/null)" \
		-o ../../bin/peakquota github.com/peakquota/peakquota/cmd/peakquota

run: caddy
	@echo 'Try: curl -i -H "X-Api-Key: alice" http://127.0.0.1:$(PORT)/'
	$(if $(value REDIS_URL),DEMO_STORE=redis )exec bin/caddy run --config examples/demo/Caddyfile --adapter caddyfile

run-traefik:
	@exec scripts/run-traefik.sh

# The page needs a Redis. Without REDIS_URL, the demo starts one of its own.
rush:
ifeq ($(filter-out 0,$(UI)),)
	@go run ./examples/rush
else
	@$(if $(value REDIS_URL),,redis=$$(scripts/tools.sh redis-server) && )go run ./examples/rush -ui -redis-server "$$redis"
endif

test:
	@TESTS='$(TESTS)' scripts/test.sh $(TESTFLAGS)

# e2e/yaegi is a module of its own.
lint:
	go vet -tags bench ./...
	go -C e2e/yaegi vet ./...
	lint=$$(scripts/tools.sh golangci-lint) && "$$lint" run && cd e2e/yaegi && "$$lint" run
	lint=$$(scripts/tools.sh actionlint) && "$$lint" .github/workflows/*.yml

bench:
	scripts/tools.sh wrk nginx redis-server traefik traefik-2.11 $(if $(wildcard /usr/lib/postgresql/*/bin/postgres),,postgres) >/dev/null
	go test -tags bench -count=1 -timeout 2h -v ./e2e/bench -args $(BENCHFLAGS)
