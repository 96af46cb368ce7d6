package core

import (
	"github.com/peakquota/peakquota/core/internal/report"
	"github.com/peakquota/peakquota/core/redisconn"
)

// An InvalidConfig is a config that did not load, in a proxy that runs all the same.
//
//	Name           string
//	Error          string // It is stored, so it must hold no secret.
//	KeepsLastValid bool   // Its routes run an earlier config. Otherwise they are down.
type InvalidConfig = report.Invalid

// ReportInvalid tells a Redis which of this process's configs are invalid, for peakquota doctor.
// A report replaces the one before it and lasts 15 seconds, so repeat it while any is invalid.
func ReportInvalid(conn redisconn.Conn, prefix string, configs []InvalidConfig) error {
	return report.WriteInvalid(conn, prefix, configs)
}
