package feed

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A vendor is the shape of one publisher's JSON.
type vendor struct {
	name       string
	recognises func(root node) bool
	versions   []string // the fields that may hold the version, best first
	read       func(root node, take takeFunc)
}

// A takeFunc is given each part of a feed: an object, the keys under which it
// has its entries, and the labels of those.
type takeFunc func(part node, keys []string, labels ...label)

var vendors = []vendor{{
	name: "AWS",
	recognises: func(root node) bool {
		return firstHas(root, "prefixes", "ip_prefix") || firstHas(root, "ipv6_prefixes", "ipv6_prefix")
	},
	versions: []string{"syncToken"},
	read: func(root node, take takeFunc) {
		keys := []string{"ip_prefix", "ipv6_prefix"}
		for _, family := range []string{"prefixes", "ipv6_prefixes"} {
			for p := range root.items(family) {
				take(p, keys,
					label{"services", p.get("service").text},
					label{"regions", p.get("region").text},
					label{"network border groups", p.get("network_border_group").text})
			}
		}
	},
}, {
	name: "Google",
	recognises: func(root node) bool {
		return firstHas(root, "prefixes", "ipv4Prefix") || firstHas(root, "prefixes", "ipv6Prefix")
	},
	versions: []string{"syncToken", "creationTime"},
	read: func(root node, take takeFunc) {
		keys := []string{"ipv4Prefix", "ipv6Prefix"}
		for p := range root.items("prefixes") {
			take(p, keys, label{"services", p.get("service").text}, label{"scopes", p.get("scope").text})
		}
	},
}, {
	name: "Azure",
	recognises: func(root node) bool {
		values := root.get("values").kids
		return len(values) > 0 && values[0].get("properties").has("addressPrefixes")
	},
	versions: []string{"changeNumber"},
	read:     readAzure,
}, {
	name: "Oracle",
	recognises: func(root node) bool {
		regions := root.get("regions").kids
		return len(regions) > 0 && (firstHas(regions[0], "cidrs", "cidr") || root.has("last_updated_timestamp"))
	},
	versions: []string{"last_updated_timestamp"},
	read:     readOracle,
}, {
	name: "GitHub",
	recognises: func(root node) bool {
		return root.has("verifiable_password_authentication") || root.has("hooks") && root.has("git")
	},
	read: readGitHub,
}, {
	name:       "Fastly",
	recognises: func(root node) bool { return root.has("addresses") && root.has("ipv6_addresses") },
	read: func(root node, take takeFunc) {
		for _, key := range []string{"addresses", "ipv6_addresses"} {
			take(root, []string{key}, label{"keys", key})
		}
	},
}}

// firstHas reports whether the first object of an array has the given key.
func firstHas(n node, array, key string) bool {
	items := n.get(array).kids
	return len(items) > 0 && items[0].has(key)
}

func readAzure(root node, take takeFunc) {
	tags := make(map[string]bool)
	for tag := range root.items("values") {
		tags[strings.ToLower(tag.get("name").text)] = true
	}
	for tag := range root.items("values") {
		properties := tag.get("properties")
		properties.line = tag.line
		// A tag's name means that tag alone, even where a service shares it.
		service := properties.get("systemService").text
		if tags[strings.ToLower(service)] {
			service = ""
		}
		name := tag.get("name").text
		labels := []label{{"tags", name}, {"regions", properties.get("region").text}, {"services", service}}
		take(properties, []string{"addressPrefixes"}, labels...)
	}
}

func readOracle(root node, take takeFunc) {
	for region := range root.items("regions") {
		name := region.get("region").text
		for _, family := range []string{"cidrs", "ipv6_cidrs"} {
			for cidr := range region.items(family) {
				labels := []label{{"regions", name}}
				for tag := range cidr.items("tags") {
					labels = append(labels, label{"tags", tag.text})
				}
				take(cidr, []string{"cidr"}, labels...)
			}
		}
	}
}

// readGitHub finds the lists of addresses by their looks: new keys appear often,
// and some hold other things.
func readGitHub(root node, take takeFunc) {
	for i, field := range root.kids {
		if field.kind == kindArray && (len(field.kids) == 0 || field.holdsAddresses()) {
			take(node{kids: root.kids[i : i+1]}, []string{field.key}, label{"keys", field.key})
		}
	}
}

func (d Decoder) decodeVendor(v vendor, root node) (list, error) {
	c, selected := d.newCollector(), d.newSelection()
	v.read(root, func(part node, keys []string, labels ...label) {
		if !selected.wants(labels...) {
			return
		}
		found := false
		for _, field := range part.kids {
			if slices.Contains(keys, field.key) {
				c.addValue(field)
				found = true
			}
		}
		if !found {
			c.refuse(int(part.line), strings.Join(keys, " or "), errors.New("the field is missing"))
		}
	})
	if err := selected.check(v.name + " feed"); err != nil {
		return list{}, err
	}
	for _, key := range v.versions {
		if ver, ok := parseVersion(v.name+" "+key, root.get(key).text); ok {
			return c.finish(ver)
		}
	}
	return c.finish(version{})
}

// parseVersion reads a serial number or a time. The result outlives the document,
// so it shares no text with it.
func parseVersion(scheme, text string) (version, bool) {
	if number, err := strconv.ParseInt(text, 10, 64); err == nil {
		return version{scheme: scheme, number: number, text: strings.Clone(text)}, true
	}
	for _, layout := range []string{"2006-01-02T15:04:05", time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil {
			return version{scheme: scheme, number: t.UnixMicro(), text: strings.Clone(text)}, true
		}
	}
	return version{}, false
}
