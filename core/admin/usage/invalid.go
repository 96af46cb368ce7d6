package usage

import (
	"encoding/json"

	"github.com/peakquota/peakquota/core/internal/report"
)

// An InvalidReport is what one replica says of its invalid configs.
type InvalidReport = report.InvalidItem

// Invalid returns a report for each live replica that has an invalid config, in no order.
func (r *Reader) Invalid() ([]InvalidReport, error) {
	key := report.InvalidKey(r.config.Prefix)
	items, err := r.readList(key)
	if err != nil {
		return nil, err
	}
	var reports []InvalidReport
	for _, it := range items {
		var one InvalidReport
		if json.Unmarshal([]byte(it.value), &one) != nil {
			return nil, damaged(key)
		}
		reports = append(reports, one)
	}
	return reports, nil
}
