package display

// A Result is what a command prints: its Text, or with --json the value itself as JSON.
type Result interface {
	Text() string
}

// A Remarked result has something in its Text that its JSON has no place for. That goes to standard error.
type Remarked interface {
	Remark() string
}
