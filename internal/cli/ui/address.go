package ui

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// DefaultAddress is where the page is served unless the user names another address.
const DefaultAddress = "127.0.0.1:8090"

// A Listener is the page's socket, and the host names under which it may be asked for.
type Listener struct {
	net.Listener
	names []string
}

// Listen listens on HOST:PORT, or on loopback if address is a port alone. The page will also
// answer to the given host names.
func Listen(address string, names ...string) (*Listener, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, ":") {
		address = "127.0.0.1:" + address
	}
	host, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || strings.ContainsAny(host, "/@") {
		return nil, errors.New("--listen takes a host and a port, such as " + DefaultAddress)
	}
	socket, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is already in use; stop the program that has it, or choose another port with --listen", address)
	}
	if err != nil {
		return nil, err
	}
	l := &Listener{Listener: socket}
	machine, _ := os.Hostname() // Without it, the page has one name fewer.
	for _, name := range append([]string{host, machine}, names...) {
		l.names = append(l.names, hostName(name))
	}
	return l, nil
}

// IsLoopback reports whether only this machine can connect.
func (l *Listener) IsLoopback() bool { return l.Addr().(*net.TCPAddr).IP.IsLoopback() }

// URL returns the page's address for a browser on this machine.
func (l *Listener) URL() string {
	address := l.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		return fmt.Sprintf("http://localhost:%d/", address.Port)
	}
	return "http://" + address.String() + "/"
}

// privateSuffixes end names that nobody can register in the public DNS.
var privateSuffixes = []string{".local", ".internal", ".svc", ".home.arpa"}

// answersTo reports whether a Host header names this server. Any web site can point a name of its
// own at our address, and the visitor's browser then lets it read the page (DNS rebinding). So we
// accept only names that no such site can have. The port is ignored, since tunnels change it.
func (l *Listener) answersTo(host string) bool {
	name := hostName(host)
	if _, err := netip.ParseAddr(name); err == nil || name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return true
	}
	private := !strings.Contains(name, ".") || slices.ContainsFunc(privateSuffixes, func(s string) bool { return strings.HasSuffix(name, s) })
	return name != "" && (slices.Contains(l.names, name) || private && !l.IsLoopback())
}

// hostName returns the name in a Host header or a URL, in its one spelling.
func hostName(host string) string {
	if _, rest, isURL := strings.Cut(host, "://"); isURL {
		host, _, _ = strings.Cut(rest, "/")
	}
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[] "), "."))
}
