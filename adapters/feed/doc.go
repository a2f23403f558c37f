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
// URL with it, and keeps the last good set when a download is bad.
package feed
