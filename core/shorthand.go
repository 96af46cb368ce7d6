package core

import (
	"strconv"
	"strings"
)

// Writing numbers in decimal would be a ninth of all that Redis does for a plain claim, and
// dearer still in Yaegi. So a shortcut replies in shorthand: a byte for two digits, or for a
// whole phrase. One strings.Replacer expands a whole reply, and leaves ASCII as it is.
const (
	firstPair   = 128 // stands for "00", and those after it for "01" to "99"
	firstPhrase = firstPair + 100
	blank       = firstPhrase // stands for nothing
)

// A shorthand is what the bytes from firstPhrase on stand for. There is room for 28,
// and a shortcut needs two for each limit.
type shorthand struct {
	phrases []string
}

func newShorthand() *shorthand { return &shorthand{phrases: []string{""}} }

// addPhrase returns the byte that is to stand for text, as Lua.
func addPhrase(s *shorthand, text string) string {
	s.phrases = append(s.phrases, text)
	return strconv.Itoa(firstPhrase + len(s.phrases) - 1)
}

func expander(s *shorthand) *strings.Replacer {
	var pairs []string
	for n := 0; n < 100; n++ {
		pairs = append(pairs, spellNumber(int64(firstPair+n), 1), strconv.Itoa(100 + n)[1:])
	}
	for i, text := range s.phrases {
		pairs = append(pairs, spellNumber(int64(firstPhrase+i), 1), text)
	}
	return strings.NewReplacer(pairs...)
}

// A numeral is the Lua that writes a variable in shorthand, without its fraction.
type numeral struct {
	Bytes     string // as arguments of char
	Overflows string // whether it has too many digits for them
}

// newNumeral has room for the digits of most. Each byte is two digits if the number reaches
// the first of them, one ASCII digit if it only reaches the second, and else blank.
func newNumeral(name string, most int64) *numeral {
	var bytes []string
	unit := int64(1)
	for ; unit == 1 || unit <= most; unit *= 100 {
		units, short := name, name+" + 48"
		if unit > 1 {
			units = name + "/" + decimal(unit)
			short = name + " >= " + decimal(unit) + " and " + units + " + 48 or " + decimal(blank)
		}
		if unit*100 <= most {
			units += "%100"
		}
		bytes = append([]string{name + " >= " + decimal(10*unit) + " and " + units + " + " + decimal(firstPair) + " or " + short}, bytes...)
	}
	return &numeral{Bytes: strings.Join(bytes, ", "), Overflows: name + " >= " + decimal(unit)}
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
