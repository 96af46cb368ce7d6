package respond

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/peakquota/peakquota/core/policy"
)

// A Body is the content of a response to a request that may not pass.
type Body struct {
	ContentType string
	Bytes       []byte
	Detail      string // the reason in one line, for a protocol that has no body
}

// A problem is an RFC 9457 document.
type problem struct {
	Type     string   `json:"type"`
	Title    string   `json:"title"`
	Status   int      `json:"status"`
	Detail   string   `json:"detail"`
	Violated []string `json:"violated-policies,omitempty"`
}

const (
	problemTypes         = "https://iana.org/assignments/http-problem-types#"
	reducedCapacityType  = problemTypes + "temporary-reduced-capacity"
	reducedCapacityTitle = "Temporarily reduced capacity"
)

// Refusal is the body for a request that some limits refused. limitStatus is the status that
// a limit gives the refusal, or 0 for the zone's.
func Refusal(setting *policy.Refusal, limitStatus int, violated []string, retryAfter int64) *Body {
	detail := "Rate limit reached: " + strings.Join(violated, ", ") + ". Retry in " + strconv.FormatInt(retryAfter, 10) + " s."
	if setting.Body != "" {
		return &Body{ContentType: setting.ContentType, Bytes: []byte(setting.Body), Detail: detail}
	}
	p := &problem{Type: problemTypes + "quota-exceeded", Title: "Quota exceeded", Status: setting.Status, Violated: violated, Detail: detail}
	if limitStatus != 0 {
		p.Status = limitStatus
	}
	if limitStatus == http.StatusServiceUnavailable {
		p.Type, p.Title = reducedCapacityType, reducedCapacityTitle
	}
	body := encode(p)
	body.ContentType = setting.ContentType
	return body
}

// Blocked is the body for a client that an operator has blocked.
func Blocked(setting *policy.Refusal, retryAfter int64) *Body {
	return byOperator(setting, problemTypes+"abnormal-usage-detected", "Client blocked",
		"This client is blocked. The block ends in "+strconv.FormatInt(retryAfter, 10)+" s.")
}

// Closed is the body for a path that an operator has closed.
func Closed(setting *policy.Refusal, retryAfter int64) *Body {
	return byOperator(setting, reducedCapacityType, "Path closed", "This path is closed. It opens again in "+strconv.FormatInt(retryAfter, 10)+" s.")
}

func byOperator(setting *policy.Refusal, kind, title, detail string) *Body {
	if setting.Body != "" {
		return &Body{ContentType: setting.ContentType, Bytes: []byte(setting.Body), Detail: detail}
	}
	body := encode(&problem{Type: kind, Title: title, Status: setting.Status, Detail: detail})
	body.ContentType = setting.ContentType
	return body
}

// Ambiguous is the body for a request whose key, plan or path can be read in two ways.
func Ambiguous(cause error) *Body {
	return encode(&problem{
		Type: "about:blank", Title: "Bad Request", Status: http.StatusBadRequest,
		Detail: "The request cannot be counted: " + cause.Error() + ".",
	})
}

// StoreDown is the body for on_error deny.
func StoreDown() *Body {
	return reducedCapacity("Rate limits cannot be checked at the moment. Retry shortly.")
}

// Shed is the body for a request that was dropped because of overload.
func Shed() *Body {
	return reducedCapacity("The service is too busy to take this request. Retry shortly.")
}

func reducedCapacity(detail string) *Body {
	return encode(&problem{
		Type: reducedCapacityType, Title: reducedCapacityTitle, Status: http.StatusServiceUnavailable, Detail: detail,
	})
}

func encode(p *problem) *Body {
	document, _ := json.Marshal(p) // Strings and an int always encode.
	return &Body{ContentType: "application/problem+json", Bytes: append(document, '\n'), Detail: p.Detail}
}
