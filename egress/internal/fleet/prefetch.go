package fleet

import (
	"iter"
	"maps"
	"net/netip"
	"runtime"
)

const batchSize = 64

// prefetched ranges over the rows of an event. Taking in a large one is a wait for memory, as each
// name, map entry and list of addresses is a cache miss. So it goes in batches, and first calls each
// of the reads for a whole batch: in such a short loop the misses overlap.
func prefetched[V any](rows map[string]V, reads ...func(key string, row *V) bool) iter.Seq2[string, V] {
	if len(rows) < batchSize {
		return maps.All(rows)
	}
	return func(yield func(string, V) bool) {
		keys, values, left := make([]string, 0, batchSize), make([]V, 0, batchSize), len(rows)
		for key, value := range rows {
			if keys, values, left = append(keys, key), append(values, value), left-1; len(keys) < batchSize && left > 0 {
				continue
			}
			for _, read := range reads {
				for i, key := range keys {
					runtime.KeepAlive(read(key, &values[i]))
				}
			}
			for i, key := range keys {
				if !yield(key, values[i]) {
					return
				}
			}
			keys, values = keys[:0], values[:0]
		}
	}
}

func readText(text string) bool { return text != "" && text[0] != 0 }

func readAddresses(addresses []netip.Addr) bool { return len(addresses) > 0 && addresses[0].IsValid() }
