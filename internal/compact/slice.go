package compact

import "slices"

// RemoveAt moves the last element into place i, and gives memory back as s shrinks.
func RemoveAt[T any](s []T, i int) []T {
	last := len(s) - 1
	s[i] = s[last]
	if s = slices.Delete(s, last, last+1); last < cap(s)/8 && cap(s) > 8 {
		return append([]T(nil), s...)
	}
	return s
}

// Emptied returns an empty slice, with the room of s unless that is much.
func Emptied[T any](s []T) []T {
	if cap(s) > small {
		return nil
	}
	clear(s)
	return s[:0]
}
