package engine

import (
	"strconv"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/internal/faults"
)

// troubleKey tells a trouble from all others, and is the same on every path that it takes.
// One that turns harmless, or harmful, becomes another: the old one ends as a recovery does.
type troubleKey struct {
	origin   string // the stage or the channel that it came from
	subject  string
	harmless bool
}

// trouble is a trouble on its way downstream, or with a nil Err its recovery.
type trouble struct {
	catacomb.Trouble
	isNew  bool // the receiver has not been handed it before
	isOver bool // its recovery follows: see addNews
}

// news holds changes of trouble.
type news = map[troubleKey]trouble

// ahead is the cause of a warning, which goes ahead of the events: see [Input.warn].
var ahead span

// ownTrouble is a trouble that the stage has set itself.
type ownTrouble struct {
	key   troubleKey
	since time.Time
}

func joinNames(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + ": " + b
}

func uniqueName() string { return strconv.FormatUint(newStamp(), 36) }

// SetTrouble is [catacomb.Catacomb.SetTroubleSince], and also tells the stages
// downstream, in order with the events.
func (n *Node) SetTrouble(subject string, err error, since time.Time) {
	n.ownMu.Lock()
	defer n.ownMu.Unlock()
	old, had := n.own.Get(subject)
	if err == nil && !n.own.Delete(subject) {
		return
	}
	if since.IsZero() {
		since = time.Now()
	}
	if had && old.since.Before(since) {
		since = old.since
	}
	n.catacomb.SetTroubleSince(subject, err, since)
	var key troubleKey
	if err != nil {
		key = troubleKey{n.origin, subject, faults.IsHarmless(err)}
		n.own.Set(subject, ownTrouble{key, since})
		n.out.send(key, trouble{Trouble: catacomb.Trouble{Subject: subject, Err: err, Since: since}, isNew: key != old.key}, n.cause())
	}
	if had && key != old.key {
		n.out.send(old.key, trouble{Trouble: catacomb.Trouble{Subject: subject, Since: since}}, n.cause())
	}
}

// ConfineTrouble makes the stage one part of its reader's value: from outside, each
// trouble in its tree has the subject. Call it first in the stage's setup.
func (n *Node) ConfineTrouble(subject string) { n.out.subject = subject }

// send hands a change of trouble, under the stage's name, to the reader or the subscribers.
func (p *port) send(key troubleKey, t trouble, cause span) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.Source = joinNames(p.node.name, t.Source); p.subject != "" {
		t.Subject, t.Err = p.subject, Prefixed(t.Subject, t.Err)
		key = troubleKey{key.origin + "#" + key.subject, p.subject, key.harmless}
	}
	reader := p.reader.Load()
	switch {
	case p.endedAt != 0 || cause == ahead && key.subject != "":
		return
	case cause == ahead:
	case p.keeps(cause):
		addNews(&p.keptNews, key, t, reader)
	default:
		addNews(&p.news, key, t, reader)
		p.stamp(cause)
		defer p.notify()
	}
	if p.fanOut != nil {
		p.fanOut(key, t, cause)
	}
	if reader != nil && t.Err != nil && key.subject == "" {
		reader.warn(key, t)
	}
}

// addNews adds to the changes that a reader has yet to take. With no reader, that is every trouble.
func addNews(m *compact.Map[troubleKey, trouble], key troubleKey, t trouble, reader *Input) {
	unread, known := m.Get(key)
	if known {
		t.isNew = unread.isNew
	}
	switch {
	case t.Err == nil && unread.Err != nil && reader != nil && reader.channel != nil:
		unread.isOver = true // a relay may have read an event that it goes with
		m.Set(key, unread)
	case t.Err == nil && (reader == nil || known && unread.isNew && key.subject != ""):
		m.Delete(key) // one that comes and goes unread leaves no trace, unless it was warned of
	default:
		m.Set(key, t)
	}
}
