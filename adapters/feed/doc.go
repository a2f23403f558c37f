// Package feed reads address lists in the formats that vendors publish and
// people keep, and follows one at a URL.
//
// A [Decoder] recognises the format from the content:
//
//	format                        Select takes
//	AWS ip-ranges.json            a service, region or network border group
//	Google cloud.json, goog.json  a service or scope
//	Azure service tags            a tag, region or service
//	Oracle public_ip_ranges.json  a region or tag
//	GitHub meta, Fastly           a key
//	RFC 8805 geofeed              a country or region code
//	a registry's delegated file   a country code
//	any other JSON or YAML        a field; nothing for a bare list
//	CSV, TSV                      a column; nothing if only one holds addresses
//	a plain list                  nothing; see [setutil.Read]
//
// Its Decode method fits the file adapter, for a list on disk. [Watch] polls a
// URL with it, and [Fetch] downloads one once.
//
// # Failures
//
// One bad entry fails a whole list, and so does having no entries, unless
// [Decoder.AllowEmpty] is set. A watcher takes that, like an error page or a
// cut-off body, as trouble: the last good set stays in force, so a failure never
// reads as the empty set. [Config.CacheFile] carries that set over a restart.
//
// A plain list, table or YAML list that was cut at the end of a line before it
// was served is a shorter list, and nothing shows the loss.
//
// # Limits
//
// The input may be 64 MiB, before and after decompression, and hold two million
// rows, CIDRs or JSON values; YAML may be 1 MiB. Those grow with
// [Decoder.MaxBytes]. Nesting is limited to 32 levels, a table to 16,384 columns,
// and a line to 1 MiB outside JSON and YAML. Input past a limit gives
// [setutil.ErrTooLarge].
//
// The decoders were checked against saved copies of the vendors' files, and the
// HTTP source against local servers, not against the vendors' own.
package feed
