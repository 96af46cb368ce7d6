package overridecsv_test

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/internal/cli/overridecsv"
)

var amsterdam = time.FixedZone("CET", 3600)

// read returns a line for each override and each problem, or else the error.
func read(text string) string {
	f, err := overridecsv.Read(strings.NewReader(text), amsterdam)
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, o := range f.Overrides {
		lines = append(lines, fmt.Sprint(o.Client, " ", o.Limit, "=", o.Size, " ", o.Expires.UTC().Format(time.DateTime), " ", o.Note))
	}
	for line, problem := range f.Problems {
		lines = append(lines, fmt.Sprint("line ", line, ": ", problem))
	}
	return strings.Join(lines, "\n")
}

const header = "client,limit,size,expires,note\n"

func TestFilesAsSpreadsheetsSaveThem(t *testing.T) {
	const plain = header + "ip:192.0.2.1,minute,7000,2027-12-30T23:00:00Z,Zoë\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(plain, ",", "\t"))
	for name, text := range map[string]string{
		"as exported":    "\ufeff" + plain,
		"Windows":        strings.ReplaceAll(plain, "\n", "\r\n"),
		"old Mac":        strings.ReplaceAll(plain, "\n", "\r"),
		"Unicode text":   utf16,
		"German Excel":   "sep=;\nClient;Limit;Size;Expires;Note\n;;;;\nip:192.0.2.1;minute;7.000,00;31.12.2027 00:00;Zoë\n;;;;\n",
		"American Excel": header + `ip:192.0.2.1,minute,"7,000",12/31/27 12:00 AM,Zoë,,`,
		"British Excel":  header + "ip:192.0.2.1,minute,7.00E+03,31/12/2027,Zoë",
		"typed":          "The \"big\" contracts\n\nNote, Owner, Expires, Client, Size, Limit\nZoë , Sam, 2027-12-31, 192.0.2.1, 7 000, Minute\n",
		"from SQL":       header + "ip:192.0.2.1,minute,7000.0,2027-12-31 01:00:00.000+02,Zoë",
	} {
		if got, want := read(text), "ip:192.0.2.1 minute=7000 2027-12-30 23:00:00 Zoë"; got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestRowsForManyClients(t *testing.T) {
	const exported = header + "all,/a%2Cb/*,block,2027-12-30T23:00:00Z,\nall,,shadow,2027-12-30T23:00:00Z,\nplan:pro,minute,0,2027-12-30T23:00:00Z,\n" +
		"ip:203.0.113.0/24,,block,2027-12-30T23:00:00Z,\n"
	typed := strings.NewReplacer("ip:", "", "shadow", " Shadow").Replace(exported)
	f, err := overridecsv.Read(strings.NewReader(typed), amsterdam)
	if err != nil || string(overridecsv.Format(f.Overrides)) != exported {
		t.Errorf("got %+v, %v", f, err)
	}
	for text, want := range map[string]string{
		header + "all,/search,5,2027-12-31,":                             "a path can only be closed",
		header + "all,minute,shadow,2027-12-31,":                         "leave the limit empty",
		"client,limit,size,expires,path\n192.0.2.1,,block,2027-12-31,/a": "write it in the column limit",
	} {
		if got := read(text); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestOneDateSettlesTheOrderOfTheOthers(t *testing.T) {
	for other, want := range map[string]string{"13/1/2027": "2027-02-01", "1/13/2027": "2027-01-02"} {
		if got := read(header + "global,m,5,1/2/2027 12:00\nglobal,m,5," + other); !strings.HasPrefix(got, "global m=5 "+want) {
			t.Errorf("beside %s: got %q, want %s", other, got, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                   "expected a CSV file with the header",
		"PK\x03\x04\xff\x00": `save the file as "CSV UTF-8"`,
		header + "\r\nglobal,m,5,2027-01-01,Zo\xeb":              "line 3 is not UTF-8",
		"\ufeff" + header + strings.Repeat("\n", 9000) + "\xeb,": "line 9002 is not UTF-8",
		"client,limit,size\n":                                    "no column expires",
		"client,limit,size,expires,size\n":                       "the column size twice",
		header + "\nglobal,m,5,1/2/2027":                         `line 3: cannot tell the day from the month in "1/2/2027"`,
		header + "global,m,5,2027-02-30":                         `line 2: cannot read the expiry "2027-02-30"`,
		header + "global,m,5,":                                   "cannot read the expiry;",
		header + "global,m,7.000,2027-01-01":                     `cannot read the size "7.000"`,
		header + "global,m,7.5,2027-01-01":                       `cannot read the size "7.5"`,
		header + "global,m,sk_1a,2027-01-01":                     "cannot read the size;",
		header + "global,m,block,2027-01-01":                     "leave the limit empty",
		header + "global,,5,2027-01-01":                          "the limit is empty",
		header + "global,m,5,2027-01-01,a,b":                     "more cells than the header",
		header + "global,m,5,2027-01-01,\"a":                     "line 2: extraneous or missing \"",
		header + strings.Repeat("a\n", 1e5+1):                    "more than 100,000 rows",
		strings.Repeat("\n", 32<<20+1):                           "larger than 32 MiB",
	} {
		if got := read(text); !strings.Contains(got, want) {
			t.Errorf("%.80q: got %.200q, want %q", text, got, want)
		}
	}
}

func TestAnExportComesBackUnchangedAndHoldsNoFormula(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		note := strings.TrimSpace(rapid.StringOf(rapid.RuneFrom([]rune(`=+-@＝'";, aë`))).Draw(t, "note"))
		expires := time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
		list := []admin.Override{
			{Client: "ip:2001:db8::/64", Limit: "block", Size: 1e9, Expires: expires, Note: note},
			{Client: "global", Block: true, Expires: expires},
			{Client: "global", Unlimited: true, Expires: expires},
		}
		file := overridecsv.Format(list)
		if back, err := overridecsv.Read(bytes.NewReader(file), amsterdam); err != nil || !slices.Equal(back.Overrides, list) {
			t.Fatalf("%s came back as %+v, %v", file, back, err)
		}
		for _, separator := range ",;" {
			spreadsheet := csv.NewReader(bytes.NewReader(file))
			spreadsheet.Comma, spreadsheet.FieldsPerRecord, spreadsheet.LazyQuotes = separator, -1, true
			rows, err := spreadsheet.ReadAll()
			if err != nil {
				t.Fatal(err)
			}
			for _, cell := range slices.Concat(rows...) {
				if strings.IndexAny(strings.TrimLeft(cell, ` "`), "=+-@＝") == 0 {
					t.Fatalf("split at %c, %s has the cell %q", separator, file, cell)
				}
			}
		}
	})
}
