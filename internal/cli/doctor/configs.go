package doctor

import (
	"fmt"
	"strings"

	"github.com/peakquota/peakquota/internal/cli/display"
)

// checkConfigs finds the invalid middlewares that Traefik's replicas report. Caddy loads no invalid config.
func (d *doctor) checkConfigs() Findings {
	invalid, more, err := d.InvalidMiddlewares()
	if err != nil {
		return Findings{{Check: "config", Status: findingProblem, Detail: err.Error()}}
	}
	if len(invalid) == 0 {
		return Findings{{Check: "config", Status: findingOK, Detail: "no replica reports an invalid middleware"}}
	}
	var found Findings
	for _, m := range invalid {
		effect, when := "its routes answer 404", "; Traefik then loads it without a restart"
		if m.KeepsLastValid {
			effect, when = "its last valid config still runs", " before Traefik restarts or scales out, because a new replica cannot serve its routes"
		}
		found = append(found, Finding{
			Check: "config", Status: findingProblem,
			Detail: fmt.Sprintf("middleware %s is invalid on %s, where %s: %s", m.Name, strings.Join(m.Replicas, ", "), effect, m.Error),
			Fix:    "correct that setting, test it with peakquota check --config, and deploy it" + when,
		})
	}
	if more > 0 {
		found = append(found, Finding{
			Check: "config", Status: findingProblem, Detail: "this list leaves out at least " + display.Plural(more, "invalid middleware"),
			Fix: "see Traefik's log, or the metric peakquota_config_errors",
		})
	}
	return found
}
