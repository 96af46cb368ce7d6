package report

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/redisconn"
)

// InvalidKey names the list of replicas that have invalid configs. It has an item for each of
// them, whose value is an InvalidItem in JSON.
func InvalidKey(prefix string) string {
	return prefix + ":invalid:v1"
}

// An InvalidItem is what one replica says of its invalid configs.
type InvalidItem struct {
	Process string    `json:"process"`
	Configs []Invalid `json:"configs"`
	More    int       `json:"more"` // how many were left out
}

// An Invalid is a config that did not load.
type Invalid struct {
	Name           string `json:"name"`
	Error          string `json:"error"`
	KeepsLastValid bool   `json:"keeps_last_valid"`
}

// The bounds of an InvalidItem, the last two in bytes.
const (
	maxInvalid      = 10
	maxInvalidName  = 200
	maxInvalidError = 600
)

// WriteInvalid replaces this process's item, for LiveFor. With no configs, it removes the item.
func WriteInvalid(conn redisconn.Conn, prefix string, configs []Invalid) error {
	host, _ := os.Hostname() // without a name, the process id is enough
	item := InvalidItem{Process: host + "/" + strconv.Itoa(os.Getpid())}
	for _, c := range configs {
		if len(item.Configs) == maxInvalid {
			item.More++
			continue
		}
		c.Name = shorten(c.Name, maxInvalidName)
		c.Error = shorten(c.Error, maxInvalidError)
		item.Configs = append(item.Configs, c)
	}
	value, _ := json.Marshal(item) // Plain fields always encode.
	lasts := millis(LiveFor)
	if len(configs) == 0 {
		lasts = "0"
	}
	args := []string{millis(LiveFor), ReplicaItem + digest(item.Process), lasts, string(value)}
	_, err := Run(conn, 3*time.Second, []redisconn.Call{{Script: writeListScript, Keys: []string{InvalidKey(prefix)}, Args: args}})
	return err
}

func shorten(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}
