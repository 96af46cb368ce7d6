package support

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/overridecsv"
)

// ReadFile reads a CSV file for Import or DryRun.
func (d *Desk) ReadFile(input io.Reader) (*overridecsv.File, error) {
	file, err := overridecsv.Read(input, d.zone.Location())
	if err != nil {
		return nil, err
	}
	for _, name := range file.Ignored {
		d.warnf("The unknown column%s is ignored.", display.Mention(name))
	}
	return file, nil
}

// ImportOptions are how a file is imported.
type ImportOptions struct {
	Replace bool // also end every override that is not in the file
	Force   bool // take rows that look like a mistake
}

// Import adds the overrides of a file: all of them, or none. When ctx ends, it undoes what it has done.
func (d *Desk) Import(ctx context.Context, file *overridecsv.File, options ImportOptions) (display.Result, error) {
	plan, err := d.admin.Import(ctx, file.Overrides, options.Replace, func(plan *admin.Import) error { return d.checkImport(file, plan, options) })
	if err != nil {
		return nil, err
	}
	d.record(admin.ImportRemoved, plan.Removed)
	d.record(admin.ImportUpdated, plan.Updated)
	d.record(admin.ImportAdded, plan.Added)
	return d.importReport(plan, false), nil
}

// DryRun reports what Import would change.
func (d *Desk) DryRun(file *overridecsv.File, options ImportOptions) (display.Result, error) {
	plan, err := d.admin.PlanImport(file.Overrides, options.Replace)
	if err == nil {
		err = d.checkImport(file, plan, options)
	}
	if err != nil {
		return nil, err
	}
	return d.importReport(plan, true), nil
}

func (d *Desk) checkImport(file *overridecsv.File, plan *admin.Import, options ImportOptions) error {
	problems := maps.Clone(file.Problems)
	for i, problem := range plan.Problems {
		problems[file.Lines[i]] = problem
	}
	for i, risk := range plan.Risks {
		if !options.Force {
			problems[file.Lines[i]] = needsForce(risk)
		}
	}
	if len(problems) > 0 {
		return importError(problems)
	}
	if options.Replace && len(file.Overrides) == len(plan.Expired) && len(plan.Removed) > 0 {
		return errors.New("nothing was imported: the file has no current overrides, so --replace would end all of the zone's")
	}
	d.warnOfOldReplicas(plan.Added)
	return nil
}

func (d *Desk) importReport(plan *admin.Import, dryRun bool) importReport {
	location := d.zone.Location()
	return importReport{
		DryRun: dryRun, Unchanged: plan.Unchanged, now: time.Now().In(location),
		Added: overrideRows(plan.Added, location), Updated: overrideRows(plan.Updated, location),
		Removed: overrideRows(plan.Removed, location), Expired: overrideRows(plan.Expired, location),
	}
}

// importError lists the first problems of a file, by line.
func importError(problems map[int]error) error {
	const shown = 20
	lines := slices.Sorted(maps.Keys(problems))
	if len(lines) == 1 {
		return fmt.Errorf("nothing was imported: line %d: %w", lines[0], problems[lines[0]])
	}
	errs := []error{fmt.Errorf("nothing was imported, because %s have problems", display.Plural(len(lines), "row"))}
	for _, line := range lines[:min(shown, len(lines))] {
		errs = append(errs, fmt.Errorf("line %d: %w", line, problems[line]))
	}
	if len(lines) > shown {
		errs = append(errs, fmt.Errorf("and %s more", display.Number(int64(len(lines)-shown))))
	}
	return errors.Join(errs...)
}

type importReport struct {
	DryRun    bool          `json:"dry_run"`
	Added     []OverrideRow `json:"added"`
	Updated   []OverrideRow `json:"updated"`
	Removed   []OverrideRow `json:"removed"`
	Expired   []OverrideRow `json:"expired"`
	Unchanged int           `json:"unchanged"`

	now time.Time
}

func (r importReport) Text() string {
	table := display.NewTable(display.Left("CHANGE"), display.Left("CLIENT"), display.Left("OVERRIDE"), display.Left("UNTIL"), display.Left("NOTE").Optional())
	add := func(change string, rows []OverrideRow) string {
		for _, o := range rows {
			table.Add(change, o.Client, o.What(), o.until(r.now), o.Note)
		}
		return display.Number(int64(len(rows)))
	}
	text := fmt.Sprintf("%s added, %s updated, %s removed, %s unchanged, %s expired and skipped.\n",
		add("add", r.Added), add("update", r.Updated), add("remove", r.Removed), display.Number(int64(r.Unchanged)), add("skip", r.Expired))
	if r.DryRun {
		text += "This was a dry run, so nothing was changed.\n"
	}
	if rows := slices.Concat(r.Added, r.Updated, r.Removed, r.Expired); len(rows) > 0 {
		text = table.String() + coveredLegend(rows) + "\n" + text
	}
	return text
}
