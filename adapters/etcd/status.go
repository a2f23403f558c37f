package etcd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/faults"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// maxTroubles is how many of its troubles a leader tells its hosts.
const maxTroubles = 16

var errNoLeader = errors.New("no controller is publishing")

// leaderStatus is the value of the leader key, which lasts as long as the leader's lease.
type leaderStatus struct {
	Version  int           `json:"version"`
	Name     string        `json:"name"`
	Troubles []sentTrouble `json:"troubles,omitempty"`
}

// sentTrouble has an age and no time, so that no two clocks are compared.
type sentTrouble struct {
	Source   string  `json:"source,omitempty"`
	Subject  string  `json:"subject,omitempty"`
	Error    string  `json:"error"`
	Seconds  float64 `json:"seconds"`
	Harmless bool    `json:"harmless,omitempty"`
}

// foremost returns the troubles to send: those of whole sources first, harmless ones last, and
// otherwise the oldest first.
func foremost(troubles []catacomb.Trouble) []catacomb.Trouble {
	rank := func(t catacomb.Trouble) int {
		switch {
		case t.Subject == "":
			return 0
		case faults.IsHarmless(t.Err):
			return 2
		}
		return 1
	}
	sorted := slices.Clone(troubles)
	slices.SortStableFunc(sorted, func(a, b catacomb.Trouble) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Since.Compare(b.Since))
	})
	return slices.Clone(sorted[:min(len(sorted), maxTroubles)])
}

// outOfDate reports whether the foremost troubles include one of a whole source.
func outOfDate(troubles []catacomb.Trouble) bool {
	return len(troubles) > 0 && troubles[0].Subject == ""
}

func newStatus(name string, troubles []catacomb.Trouble) leaderStatus {
	status := leaderStatus{Version: version, Name: name}
	for _, t := range troubles {
		age := max(0, time.Since(t.Since)).Round(time.Millisecond)
		status.Troubles = append(status.Troubles, sentTrouble{
			oneLine(origin(t.Source)), oneLine(t.Subject), oneLine(t.Err.Error()), age.Seconds(), faults.IsHarmless(t.Err),
		})
	}
	return status
}

// origin returns the end of a path through the leader's pipeline, whose stages mean nothing on
// a host. That is the last name, such as "file rules.yaml", or two if the last is a bare word.
func origin(path string) string {
	names := strings.Split(path, ": ")
	if last := names[len(names)-1]; strings.Contains(last, " ") {
		return last
	}
	return strings.Join(names[max(0, len(names)-2):], ": ")
}

// leaderTroubles turns the leader key, which has just been read, into the troubles of
// the policy. A missing key is one.
func leaderTroubles(value []byte, exists bool) []catacomb.Trouble {
	now := time.Now()
	if !exists {
		return []catacomb.Trouble{{Err: errNoLeader, Since: now}}
	}
	status, err := decodeRecord[leaderStatus](value)
	if err != nil {
		return []catacomb.Trouble{{Err: errors.Annotate(err, "the leader's status"), Since: now}}
	}
	var troubles []catacomb.Trouble
	for _, t := range status.Troubles {
		err := fmt.Errorf("controller %s: %s", status.Name, strings.TrimPrefix(t.Source+": "+t.Error, ": "))
		if t.Harmless {
			err = errors.WithType(err, watcher.ErrHarmless)
		}
		age := time.Duration(min(max(t.Seconds, 0), 1e9) * float64(time.Second))
		troubles = append(troubles, catacomb.Trouble{Subject: t.Subject, Err: err, Since: now.Add(-age)})
	}
	return foremost(troubles)
}

// oneLine bounds a text that goes to, or comes from, another machine.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf("%.400s", text))
}
