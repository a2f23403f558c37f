package dnsview

import (
	"cmp"
	"context"
	"math"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
)

const (
	maxUDPBytes    = 1232 // fits one packet on any IPv6 path
	maxStringBytes = 255  // of one string in a TXT record
)

// HandlerConfig tunes a [Handler]. The zero value works.
type HandlerConfig struct {
	// TTL is how long an answer may be cached, a negative one too. It is rounded
	// down to seconds. The default is 5 seconds.
	TTL time.Duration
}

// Handler is a [dns.Handler] that answers from a snapshot, and a target that
// [watcher.Sync] keeps up to date. Serve it on both UDP and TCP: an answer that
// is too large for UDP tells the client to use TCP.
//
// It is authoritative for [DefaultZone] and for every zone that has records, and
// never recurses.
//
//	a name with records of the type             NOERROR, and the records
//	a name with other records, or names below   NOERROR, and no answer
//	any other name in a zone                    NXDOMAIN
//	a name in no zone, or a zone transfer       REFUSED
//	no snapshot yet, or the zero one            SERVFAIL
type Handler struct {
	ttl      uint32
	snapshot atomic.Pointer[Snapshot]
}

// NewHandler returns a handler that has no snapshot yet.
func NewHandler(cfg HandlerConfig) (*Handler, error) {
	seconds := cmp.Or(cfg.TTL, 5*time.Second) / time.Second
	if cfg.TTL < 0 || seconds > math.MaxInt32 {
		return nil, invalid("dns handler: TTL %v is out of range", cfg.TTL)
	}
	return &Handler{ttl: uint32(seconds)}, nil
}

// Apply makes the handler answer from snapshot. It never fails.
func (h *Handler) Apply(_ context.Context, snapshot Snapshot) error {
	h.snapshot.Store(&snapshot)
	return nil
}

// ServeDNS answers one query.
func (h *Handler) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	reply := new(dns.Msg).SetReply(query)
	limit := dns.MinMsgSize
	edns := query.IsEdns0()
	if edns != nil {
		limit = min(int(edns.UDPSize()), maxUDPBytes)
		reply.SetEdns0(maxUDPBytes, false)
	}
	if _, udp := w.RemoteAddr().(*net.UDPAddr); !udp {
		limit = dns.MaxMsgSize
	}

	switch snapshot := h.snapshot.Load(); {
	case query.Opcode != dns.OpcodeQuery:
		reply.Rcode = dns.RcodeNotImplemented
	case len(query.Question) != 1:
		reply.Rcode = dns.RcodeFormatError
	case edns != nil && edns.Version() != 0:
		reply.Rcode = dns.RcodeBadVers
	case snapshot == nil || snapshot.version == 0:
		reply.Rcode = dns.RcodeServerFailure
	default:
		h.answer(reply, *snapshot, query.Question[0])
	}
	reply.Truncate(limit)
	_ = w.WriteMsg(reply) // the client has gone, or will ask again
}

func (h *Handler) answer(reply *dns.Msg, s Snapshot, q dns.Question) {
	name := fold(q.Name)
	zone := s.zoneOf(name)
	transfer := q.Qtype == dns.TypeAXFR || q.Qtype == dns.TypeIXFR
	if zone == "" || transfer || (q.Qclass != dns.ClassINET && q.Qclass != dns.ClassANY) {
		reply.Rcode = dns.RcodeRefused
		return
	}
	reply.Authoritative = true
	for _, record := range s.Lookup(name) {
		if rrtype := dns.StringToType[string(record.Type)]; q.Qtype == rrtype || q.Qtype == dns.TypeANY {
			for _, value := range record.Values {
				reply.Answer = append(reply.Answer, resource(h.header(q.Name, rrtype), value))
			}
		}
	}
	if len(reply.Answer) > 0 {
		return
	}

	soa := &dns.SOA{
		Hdr: h.header(zone+".", dns.TypeSOA), Ns: zone + ".", Mbox: "nobody.invalid.",
		Serial: uint32(s.version), Refresh: 3600, Retry: 600, Expire: 86400, Minttl: h.ttl,
	}
	if name == zone && q.Qtype == dns.TypeSOA {
		reply.Answer = []dns.RR{soa}
		return
	}
	reply.Ns = []dns.RR{soa}
	// NXDOMAIN would tell a resolver that nothing is below the name either.
	if name != zone && !s.exists(name) {
		reply.Rcode = dns.RcodeNameError
	}
}

func (h *Handler) header(name string, rrtype uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: h.ttl}
}

func resource(header dns.RR_Header, value string) dns.RR {
	switch header.Rrtype {
	case dns.TypeA:
		return &dns.A{Hdr: header, A: net.ParseIP(value)}
	case dns.TypeAAAA:
		return &dns.AAAA{Hdr: header, AAAA: net.ParseIP(value)}
	}
	txt := &dns.TXT{Hdr: header}
	for more := true; more; more = value != "" {
		n := min(len(value), maxStringBytes)
		// Package dns reads a backslash as an escape.
		txt.Txt, value = append(txt.Txt, strings.ReplaceAll(value[:n], `\`, `\\`)), value[n:]
	}
	return txt
}

// zoneOf returns the innermost zone that a folded name is in, or "".
func (s Snapshot) zoneOf(name string) string {
	for _, start := range dns.Split(name) {
		if _, ok := slices.BinarySearch(s.zones, name[start:]); ok || name[start:] == DefaultZone {
			return name[start:]
		}
	}
	return ""
}

// exists reports whether a folded name, or one below it, has a record.
func (s Snapshot) exists(name string) bool {
	for range s.under(name) {
		return true
	}
	return false
}
