// Package ident makes the IDs of grants and of held changes.
package ident

import (
	"crypto/rand"
	"strings"
)

const length = 12

// New returns 12 random lower-case letters and digits. An ID from before a restart
// therefore matches nothing by chance.
func New() string { return strings.ToLower(rand.Text()[:length]) }

// Valid reports whether New could have returned id.
func Valid(id string) bool {
	return len(id) == length && strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") == ""
}
