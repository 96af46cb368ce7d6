// Package overridecsv writes a list of overrides as CSV, and reads it back, also after a
// spreadsheet has saved it.
//
//	client,limit,size,expires,note
//	key:dce2548755420ffcc7240f0cef72390e,minute,7007,2027-12-31T23:00:00Z,Acme
//	ip:192.0.2.1,,block,2027-01-05T09:30:00Z,ticket 4711
//	all,/search*,block,2027-01-05T09:30:00Z,
//
// A closed path stands in the column "limit". In a column of its own, the CLI of 11a4921 would
// ignore it, and block the client in the whole zone.
package overridecsv

import (
	"bytes"
	"encoding/csv"
	"regexp"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/peakquota/peakquota/core/admin"
)

var columns = []string{"client", "limit", "size", "expires", "note"}

// The words that can stand in place of a size.
const (
	block     = "block"
	unlimited = "unlimited"
	shadow    = "shadow"
)

// Format returns the overrides as a CSV file.
func Format(overrides []admin.Override) []byte {
	rows := [][]string{columns}
	for _, o := range overrides {
		size := strconv.FormatInt(o.Size, 10)
		if o.Block {
			size = block
		} else if o.Unlimited {
			size = unlimited
		} else if o.Shadow {
			size = shadow
		}
		rows = append(rows, []string{o.Client, defuse(o.Limit + o.Path), size, o.Expires.UTC().Format(time.RFC3339), defuse(o.Note)})
	}
	var file bytes.Buffer
	_ = csv.NewWriter(&file).WriteAll(rows) // A buffer takes every write.
	if utf8.RuneCount(file.Bytes()) < file.Len() {
		return append([]byte("\ufeff"), file.Bytes()...) // Without this mark, Excel does not read UTF-8.
	}
	return file.Bytes()
}

// A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe comes first.
// Where the list separator is a semicolon, a cell can also start in the middle of a note.
const (
	cellStart = `(^|;)`
	formula   = `([\s'"]*[-+=@－＋＝＠])`
)

var (
	liveFormula    = regexp.MustCompile(cellStart + formula)
	defusedFormula = regexp.MustCompile(cellStart + `'` + formula)
)

func defuse(cell string) string { return liveFormula.ReplaceAllString(cell, `$1'$2`) }

func restore(cell string) string { return defusedFormula.ReplaceAllString(cell, `$1$2`) }
