package zonewide

import (
	"log/slog"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/internal/identity"
)

// linesPerChange keeps an import of ranges from flooding the log.
const linesPerChange = 10

// LogChange logs the overrides that only one of two sets has.
func LogChange(log *slog.Logger, before, after *Set) {
	logEach(log, "override ended", missingFrom(after, before))
	logEach(log, "override in force", missingFrom(before, after))
}

// missingFrom returns the overrides of other that s lacks, with the ranges last.
func missingFrom(s, other *Set) []*Override {
	known := map[string]bool{}
	for _, o := range s.Overrides {
		known[o.id] = true
	}
	var missing, ranges []*Override
	for _, o := range other.Overrides {
		if known[o.id] {
			continue
		}
		if strings.HasPrefix(o.Client, RangePrefix) {
			ranges = append(ranges, o)
		} else {
			missing = append(missing, o)
		}
	}
	return append(missing, ranges...)
}

func logEach(log *slog.Logger, message string, overrides []*Override) {
	for i := 0; i < len(overrides) && i < linesPerChange; i++ {
		o, unlogged := overrides[i], 0
		if i == linesPerChange-1 {
			unlogged = len(overrides) - linesPerChange
		}
		client := o.Client
		if strings.HasPrefix(client, identity.FingerprintPrefix) {
			client = "one key" // Its fingerprint may be that of a password.
		}
		log.Info(message, "client", client, "override", strings.TrimSpace(Action(o)+" "+o.Path),
			"expires", time.UnixMilli(o.Expires).UTC().Format(time.RFC3339), "unlogged", unlogged)
	}
}
