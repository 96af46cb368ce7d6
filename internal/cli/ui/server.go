// Package ui serves a live, read-only web page of the zones.
//
// The page shows what the other commands read, through the same code, and adds a verdict on each
// zone. The server renders all text. The browser fetches the page again every two seconds, changes
// what differs, and draws the charts with uPlot.
package ui

import (
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"html/template"
	"net/http"
	"time"
)

//go:embed page.html static
var files embed.FS

var pageTemplate = template.Must(template.New("page.html").Funcs(template.FuncMap{
	"json": func(c *chart) (string, error) {
		text, err := json.Marshal(c)
		return string(text), err
	},
}).ParseFS(files, "page.html"))

// With Trusted Types required, the browser refuses innerHTML and the like, so text cannot become markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// patience is how long a request waits for Redis. After that it shows what was read last.
const patience = 1500 * time.Millisecond

// Serve serves the page until ctx ends.
func Serve(ctx context.Context, l *Listener, source Source) error {
	b := &board{source: source}
	mux := http.NewServeMux() // A pattern for GET matches HEAD too.
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { servePage(w, r, b) })
	mux.Handle("GET /static/", http.FileServerFS(files))

	server := &http.Server{Handler: guard(l, mux), ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func guard(l *Listener, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		switch {
		case !l.answersTo(r.Host):
			http.Error(w, "peakquota ui does not know this host name. Open the page by its IP address, or start it with --allow-host NAME.", http.StatusForbidden)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			header.Set("Allow", "GET, HEAD")
			http.Error(w, "This page is read-only.", http.StatusMethodNotAllowed)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func servePage(w http.ResponseWriter, r *http.Request, b *board) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	var html bytes.Buffer
	if err := pageTemplate.Execute(&html, newPage(ctx, b, r.URL.Query().Get("zone"))); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = html.WriteTo(w) // It fails only if the browser has gone.
}
