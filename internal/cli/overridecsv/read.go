package overridecsv

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/peakquota/peakquota/core/admin"
)

const (
	maxBytes       = 32 << 20
	maxRows        = 100_000
	maxHeaderLines = 20 // a title may stand above the header
)

// A File is a list of overrides, and what is wrong with its other rows.
type File struct {
	Overrides []admin.Override
	Lines     []int         // where each override is, from 1
	Problems  map[int]error // by line
	Ignored   []string      // the names of unknown columns
}

// Read reads a CSV file. Times without an offset are in the location. It returns an error
// only if the file cannot be read at all.
func Read(r io.Reader, location *time.Location) (*File, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	t, err := findHeader(text)
	if err != nil {
		return nil, err
	}
	rows, err := t.rows()
	if err != nil {
		return nil, err
	}
	f := &File{Problems: map[int]error{}}
	for _, name := range t.header {
		if name != "" && !slices.Contains(columns, name) {
			f.Ignored = append(f.Ignored, name)
		}
	}
	dates := dateReader{location: location}
	for _, row := range rows {
		dates.learn(t.cell(row, "expires"))
	}
	for _, row := range rows {
		if o, err := t.override(row, dates); err != nil {
			f.Problems[row.line] = err
		} else {
			f.Overrides, f.Lines = append(f.Overrides, o), append(f.Lines, row.line)
		}
	}
	return f, nil
}

// readText reads UTF-8, or the UTF-16 that a byte order mark announces. Nothing in a file says
// which older encoding it has, and a wrong guess would change a client's key or a note.
func readText(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxBytes {
		return "", errors.New("the file is larger than 32 MiB")
	}
	text, _, err := transform.String(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), string(data))
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	if err != nil {
		return "", fmt.Errorf(`line %d is not UTF-8 text; save the file as "CSV UTF-8"`, 1+strings.Count(text, "\n"))
	}
	return text, nil
}

// A table is the part of a file from its header on.
type table struct {
	header      []string
	reader      *csv.Reader
	linesBefore int
}

type row struct {
	line  int
	cells []string
}

// findHeader finds the line that names the columns, and the separator that it uses.
func findHeader(text string) (*table, error) {
	for before := range maxHeaderLines {
		line, rest, _ := strings.Cut(text, "\n")
		for _, separator := range ",;\t|" {
			header, _ := newReader(line, separator).Read() // A title need not be CSV.
			for i, name := range header {
				header[i] = strings.ToLower(strings.TrimSpace(name))
			}
			if len(header) > 1 && slices.Contains(header, "client") {
				return &table{header: header, reader: newReader(rest, separator), linesBefore: before + 1}, checkHeader(header)
			}
		}
		text = rest
	}
	return nil, errors.New("expected a CSV file with the header " + strings.Join(columns, ","))
}

func checkHeader(header []string) error {
	for _, name := range columns {
		switch i := slices.Index(header, name); {
		case i < 0 && name != "note":
			return fmt.Errorf("the header has no column %s; it should be %s", name, strings.Join(columns, ","))
		case slices.Contains(header[i+1:], name):
			return fmt.Errorf("the header has the column %s twice", name)
		}
	}
	return nil
}

func newReader(text string, separator rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t'
	return r
}

// rows returns the rows that are not empty.
func (t *table) rows() ([]row, error) {
	var rows []row
	for {
		cells, err := t.reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf(`line %d: %w; put such a cell in quotes, and write a " in it as ""`, t.linesBefore+bad.StartLine, bad.Err)
		}
		if isBlank(cells) {
			continue
		}
		if len(rows) == maxRows {
			return nil, errors.New("the file has more than 100,000 rows; import it in parts")
		}
		line, _ := t.reader.FieldPos(0)
		rows = append(rows, row{line: t.linesBefore + line, cells: cells})
	}
}

func isBlank(cells []string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }

func (t *table) cell(r row, column string) string {
	if i := slices.Index(t.header, column); i >= 0 && i < len(r.cells) {
		return restore(strings.TrimSpace(r.cells[i]))
	}
	return ""
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(strings.Trim(text, "[] "))
	return err == nil
}

func (t *table) override(r row, dates dateReader) (admin.Override, error) {
	o := admin.Override{Client: t.cell(r, "client"), Limit: strings.ToLower(t.cell(r, "limit")), Note: t.cell(r, "note")}
	if len(r.cells) > len(t.header) && !isBlank(r.cells[len(t.header):]) {
		return o, fmt.Errorf("the row has more cells than the header; put a cell that contains %q in quotes", t.reader.Comma)
	}
	if address, _, _ := strings.Cut(o.Client, "/"); isAddress(address) {
		o.Client = "ip:" + o.Client
	}

	size := strings.ToLower(t.cell(r, "size"))
	o.Block, o.Unlimited, o.Shadow = size == block || size == "blocked", size == unlimited, size == shadow
	if strings.HasPrefix(o.Limit, "/") || strings.HasPrefix(o.Limit, "*") {
		o.Path, o.Limit = t.cell(r, "limit"), ""
	}
	var err error
	switch {
	case t.cell(r, "path") != "" && o.Block:
		err = errors.New("to close a path, write it in the column limit")
	case o.Path != "" && !o.Block:
		err = errors.New("a path can only be closed; write block as the size")
	case (o.Block || o.Unlimited || o.Shadow) && o.Limit != "":
		err = fmt.Errorf("%s applies to all of a client's limits; leave the limit empty", size)
	case o.Block || o.Unlimited || o.Shadow:
	case o.Limit == "":
		err = errors.New("the limit is empty; name one, or write block or unlimited as the size")
	default:
		o.Size, err = readSize(size, t.reader.Comma == ';')
	}
	if err == nil {
		o.Expires, err = dates.read(t.cell(r, "expires"))
	}
	return o, err
}
