package feed_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/juju/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/feed"
)

const (
	ab = a + "," + b

	labelled     = "192.0.2.0/24 ; SBL1\n198.51.100.7/32 ; SBL2\n"
	rangeTable   = "start_ip,end_ip,owner\n192.0.2.0,192.0.2.255,Paris\n198.51.100.7,198.51.100.7,Oslo\n"
	rangeFields  = `{"items": [{"startIpAddress": "192.0.2.0", "endIpAddress": "192.0.2.255"}]}`
	blockEnds    = "192.0.2.0,192.0.2.255\n198.51.100.8,198.51.100.15\n"
	lengthFields = `{"items": [{"network": "192.0.2.0", "mask_len": 24}]}`
	cidrLines    = `{"cidr":"192.0.2.0/24","rir":"arin"}` + "\n" + `{"cidr":"198.51.100.7/32","rir":"apnic"}` + "\n"
	spamhausFeed = cidrLines + `{"type":"metadata","timestamp":100,"records":2}` + "\n"
	cells        = `{"us_1": {"ip_ranges": ["192.0.2.0/24"]}, "eu_1": {"ip_ranges": ["198.51.100.7"], "old": ["203.0.113.1"]}}`
	categories   = `[{"category": "Optimize", "ports": "80,443", "ips": ["192.0.2.0/24"]}, {"category": "Default"},
		{"category": ["Allow", "Default"], "required": true, "ips": ["198.51.100.7"]}, {"ips": ["2001:db8::/48"]}]`
	actions  = "cidr,action,env\n192.0.2.0/24,allow,\"prod, test\"\n198.51.100.7,Allow,test\n203.0.113.0/24,do not allow,prod\n"
	verdicts = "cidr,action\n192.0.2.0/24,allow\n198.51.100.7,deny\n"
	ipBlocks = "from:\n- ipBlock: {cidr: 192.0.2.0/24, except: [192.0.2.128/25]}\n- ipBlock: {cidr: 192.0.2.200/32, except: null}\n"
	counts   = "# IP\tlists\n192.0.2.1\t10\n198.51.100.7\t3\n"
)

func init() {
	maps.Copy(goodSamples, map[string]sample{
		"plain, ; comments":            {"; office list\n192.0.2.0/24\n;198.51.100.7\n", "", a},
		"plain, pairs of hosts":        {"192.0.2.4,192.0.2.7\n192.0.2.20,192.0.2.9\n", "", "192.0.2.4/32,192.0.2.7/32,192.0.2.9/32,192.0.2.20/32"},
		"plain pairs as ranges":        {"192.0.2.0\t192.0.2.2\n", "1..2", "192.0.2.0/31,192.0.2.2/32"},
		"CSV, all denied":              {"cidr,action\n192.0.2.0/24,deny\n198.51.100.7,drop\n", "", ab},
		"CSV, both verdicts asked":     {verdicts, "action=allow,action=deny", ab},
		"JSON null list":               {`{"v4":["192.0.2.0/24"],"v6":null}`, "v4,v6", a},
		"JSON next is null":            {`{"count":1,"next":null,"results":[{"prefix":"192.0.2.0/24"}],"has_more":false}`, "prefix", a},
		"JSON next is a list":          {`{"now":["192.0.2.0/24"],"next":"198.51.100.7"}`, "now,next", ab},
		"JSON whole by its counts":     {`{"total":1,"offset":0,"limit":50,"totalPages":1,"ips":["192.0.2.0/24"]}`, "ips", a},
		"JSON total of addresses":      {`{"total":256,"ips":["192.0.2.0/24"]}`, "ips", a},
		"JSON total of two lists":      {`{"total":2,"old":["192.0.2.0/24"],"new":[{"cidr":"198.51.100.7"}]}`, "old", a},
		"JSON total of inner lists":    {`{"count":2,"sites":[{"ips":["192.0.2.0/24","198.51.100.7"]}]}`, "ips", ab},
		"JSON count of a map":          {`{"count":2,"tags":[],"sites":{"x":"192.0.2.0/24","y":"198.51.100.7"}}`, "sites.*", ab},
		"JSON whole map":               {`{"total":2,"limit":9,"items":{"x":{"ip":"192.0.2.0/24"},"y":{"name":"none"}}}`, "items.*.ip", a},
		"JSON one key of a whole map":  {`{"total":2,"items":{"x":{"ip":"192.0.2.0/24"},"y":{"name":"none"}}}`, "items.x.ip", a},
		"JSON totals of each list":     {`{"x":{"total":1,"ips":["192.0.2.0/24"]},"y":{"total":3,"ips":["198.51.100.7","198.51.100.7","198.51.100.7"]}}`, "*.ips", ab},
		"JSON total of another list":   {`{"users":{"total":3,"items":[1,2,3]},"ips":["192.0.2.0/24"]}`, "ips", a},
		"JSON count beside one value":  {`{"count":2,"tags":["x","y"],"cidr":"192.0.2.0/24"}`, "cidr", a},
		"JSON cursor at the end":       {`{"ips":["192.0.2.0/24"],"cursor":"x","has_more":false}`, "ips", a},
		"JSON cursor of a whole list":  {`{"ips":["192.0.2.0/24"],"cursor":"x","total":1}`, "ips", a},
		"JSON buckets without hits":    {`{"hits":{"total":{"value":25},"hits":[]},"buckets":[{"key":"198.51.100.7"}]}`, "key", b},
		"JSON arrays of hosts":         {`[["192.0.2.1","192.0.2.20"],["192.0.2.0/24","198.51.100.7"]]`, "", ab},
		"JSON own count":               {`{"office":{"ips":["192.0.2.0/24"],"count":40}}`, "ips", a},
		"plain, one line of two hosts": {"192.0.2.0/24\n192.0.2.4, 192.0.2.9\n198.51.100.7\n", "", ab},
		"plain, tabs between hosts":    {"192.0.2.0/24\t198.51.100.7\n192.0.2.4\t192.0.2.9\n", "", ab},
		"JSON escapes":                 {`{"i\u0070s":["192.0.2.0\/24"],"a\\":"\"]","n":[-1.5e3,true,{}]}`, "ips", a},
		"JSON own flags":               {`{"test":{"ips":["192.0.2.0/24"],"done":false,"last":false},"more":"see the wiki"}`, "ips", a},
		"JSON last page":               {`{"ips":["192.0.2.0/24"],"last":true,"truncated":false,"LastEvaluatedKey":null}`, "ips", a},
		"JSON record with no address":  {`[{"ip":"192.0.2.0/24"},{"name":"x","count":9,"next":"y","done":false}]`, "ip", a},
		"JSON own next":                {`{"test":{"ips":["192.0.2.0/24"],"next":"prod","continue":true}}`, "ips", a},
		"JSON not_nets":                {`{"nets":["192.0.2.0/23"],"not_nets":["192.0.3.0/24"]}`, "nets", a},
		"JSON excludedCidrs":           {`{"cidrs":["192.0.2.0/23"],"excludedCidrs":["192.0.3.0/24"],"excludedPorts":[22]}`, "cidrs", a},
		"JSON exclude is a flag":       {`{"cidr":"192.0.2.0/24","exclude":false}`, "cidr", a},
		"JSON exclude itself":          {`{"include":["192.0.2.0/23"],"exclude":["192.0.2.0/24"]}`, "exclude", a},
		"CSV except":                   {"cidr,except\n192.0.2.0/23,192.0.3.0/24\n198.51.100.7,\n", "cidr", ab},
		"CSV of teams, not countries":  {"192.0.2.0/24,IT,Alice,Oslo\n198.51.100.7,HR,Bob,Rome\n2001:db8::/48,Sales,Eve,Bern\n", "", abc},
		"CSV of countries, allowed":    {"cidr,country,action\n192.0.2.0/24,DE,allow\n198.51.100.7,FR,deny\n", "action=allow", a},
		"JSON with no errors":          {`{"ips":["192.0.2.0/24"],"errors":[]}`, "ips", a},
		"JSON notNets":                 {`{"nets":["192.0.2.0/23"],"notNets":["192.0.3.0/24"]}`, "nets", a},
		"Fastly null list":             {`{"addresses":["192.0.2.0/24"],"ipv6_addresses":null}`, "", a},
		"GitHub null list":             {strings.Replace(githubFeed, "[]", "null", 1), "git,importer", b},
		"YAML null list":               {"v4: [192.0.2.0/24]\nv6:\n", "v4,v6", a},
		"YAML except":                  {ipBlocks, "cidr", "192.0.2.0/25,192.0.2.200/32"},
		"YAML except, by *":            {ipBlocks, "ipBlock.*", "192.0.2.0/25,192.0.2.200/32"},
		"YAML except itself":           {ipBlocks, "except", "192.0.2.128/25"},
		"YAML non-breaking space":      {"ips:\u00A0\n\u00A0 -\u00A0192.0.2.0/24\n", "ips", a},
		"plain, neighbours":            {"192.0.2.2,192.0.2.3\n", "", "192.0.2.2/31"},
		"CSV, ; labels":                {"; A list\n; Expires: soon\n" + labelled + "; EOF\n", "", ab},
		"CSV, ; before a label":        {";203.0.113.1 ; SBL0\n" + labelled + ";203.0.113.2 ; SBL3\n", "", ab},
		"CSV, ; labels, position":      {labelled + ";203.0.113.2 ; SBL3\n", "1", ab},
		"CSV, ; among commas":          {"cidr,site\n;203.0.113.1,Rome\n192.0.2.0/24,Paris\n; Oslo,203.0.113.2\n", "", a},
		"CSV, ; in one column":         {"cidr\n192.0.2.0/24\n;203.0.113.1\n", "", a},
		"CSV, empty first cell":        {"site;cidr\n;192.0.2.0/24\nOslo;198.51.100.7\n", "", ab},
		"CSV, empty first cells":       {"site;cidr\n;192.0.2.0/24\n", "", a},
		"CSV, empty first address":     {"ipv4;ipv6\n192.0.2.0/24;\n;2001:db8::/48\n", "ipv4,ipv6", a + "," + c},
		"CSV, empty first column":      {";site;cidr\n;Paris;192.0.2.0/24\n", "", a},
		"CSV, only second column":      {";cidr\n;192.0.2.0/24\n", "cidr", a},
		"CSV, empty first heading":     {";cidr\n203.0.113.1;192.0.2.0/24\n", "cidr", a},
		"CSV, number in a name":        {"(2),(1)\n192.0.2.0/24,203.0.113.1\n", "2", a},
		"CSV, title and a rule":        {"Exported: today\n---\nsite,cidr\nParis,192.0.2.0/24\n", "", a},
		"CSV range":                    {rangeTable, "start_ip..end_ip", ab},
		"CSV range by position":        {rangeTable, "1..2", ab},
		"CSV range, filter":            {rangeTable, "Start IP .. End IP + owner = oslo", b},
		"CSV range, no header":         {blockEnds, "1..2", a + ",198.51.100.8/29"},
		"CSV ends as hosts":            {rangeTable, "start_ip..start_ip,end_ip..end_ip", "192.0.2.0/32,192.0.2.255/32," + b},
		"CSV length":                   {"net,len\n192.0.2.0,/24\n198.51.100.7,\n", "net/len", ab},
		"CSV netmask":                  {"192.0.2.0,255.255.255.0\n", "1/2", a},
		"CSV filter":                   {actions, "cidr+action=allow", ab},
		"CSV filter, as typed":         {"cidr,action\n192.0.2.0/24,allow.\n198.51.100.7,ａｌｌｏｗ\n203.0.113.1,!allow\n", "action=allow", ab},
		"CSV filter alone":             {actions, "action=allow", ab},
		"CSV filters, list":            {actions, "1+2=allow+env=prod", a},
		"CSV signs in a name":          {"a+b,c\n192.0.2.0/24,203.0.113.1\n", "a+b", a},
		"CSV number as a name":         {"2,1\n192.0.2.0/24,203.0.113.1\n", "2", a},
		"CSV length as a float":        {"net,len\n192.0.2.0,24.0\n", "net/len", a},
		"CSV sizes of other kinds":     {"ip,size\n198.51.100.7,24\n198.51.100.7,500\n", "ip", b},
		"CSV operator in a name":       {"cidr,ok!\n192.0.2.0/24,y\n203.0.113.1,n\n", "cidr+ok!=y", a},
		"TSV by position":              {counts, "1", "192.0.2.1/32," + b},

		"JSON range":              {rangeFields, "startIpAddress..endIpAddress", a},
		"JSON range, paths":       {rangeFields, "items.startIpAddress..items.endIpAddress", a},
		"JSON length":             {lengthFields, "network/mask_len", a},
		"JSON host and length":    {`{"local": "198.51.100.7", "prefixlen": 24}`, "local", b},
		"JSON full length":        {`{"ip": "198.51.100.7", "prefixlen": 32}`, "ip", b},
		"JSON every key":          {cells, "*.ip_ranges", ab},
		"JSON key named *":        {`{"*": ["192.0.2.0/24"], "admin": ["203.0.113.1"]}`, "*", a},
		"JSON filter":             {categories, "ips+category=Optimize", a},
		"JSON filter, array":      {categories, "ips+category=allow", b},
		"JSON filter, string":     {categories, "ips+ports=443,ips+required=true", ab},
		"JSON Lines":              {cidrLines + `{"count": 2}`, "cidr", ab},
		"Spamhaus":                {spamhausFeed, "", ab},
		"Spamhaus field":          {spamhausFeed, "cidr+rir=arin", a},
		"YAML every key":          {"allowlist: {office: 192.0.2.0/24, vpn: 198.51.100.7}\nother: 203.0.113.1", "allowlist.*", ab},
		"YAML several in one":     {`whitelist-source-range: "192.0.2.0/24,198.51.100.7/32"`, "whitelist-source-range", ab},
		"YAML annotation":         {"annotations:\n  example.com/allow: 192.0.2.0/24, 198.51.100.7\n", "example.com/allow", ab},
		"YAML range with spaces":  {"- 192.0.2.0 - 192.0.2.255\n", "", a},
		"YAML lines in one value": {"allow: |\n  192.0.2.0/24 # Paris\n  198.51.100.7\n", "allow", ab},
	})
	maps.Copy(badSamples, map[string]sample{
		"plain rising pairs":              {"192.0.2.1\t192.0.2.254\n198.51.100.3\t198.51.100.9\n", "", "range, as 192.0.2.1-192.0.2.254, or two addresses"},
		"CSV allow and deny":              {verdicts, "", "select action=allow"},
		"JSON allow and deny":             {`[{"ip":"192.0.2.1","mode":"Block"},{"ip":"192.0.2.2","mode":"allow"}]`, "ip", "select ip+mode=allow"},
		"JSON page link":                  {`{"count":2,"next":"https://a.example/?offset=1","results":[{"prefix":"192.0.2.0/24"}]}`, "prefix", "one page of several"},
		"JSON page token":                 {`{"items":["192.0.2.0/24"],"nextPageToken":"x"}`, "items", "one page of several"},
		"JSON page number":                {`{"ips":["192.0.2.0/24"],"result_info":{"page":1,"total_pages":2}}`, "ips", "one page of several"},
		"JSON wrapped page token":         {`{"result":{"ips":["192.0.2.0/24"],"nextPageToken":"x"}}`, "ips", "one page of several"},
		"JSON page of GraphQL":            {`{"data":{"list":{"ips":["192.0.2.0/24"],"pageInfo":{"hasNextPage":true}}}}`, "ips", "one page of several"},
		"JSON page by offset":             {`{"total":2,"offset":0,"limit":1,"ips":["192.0.2.0/24"]}`, "ips", "one page of several"},
		"JSON page by size":               {`{"ips":["192.0.2.0/24"],"result_info":{"per_page":1,"total_count":2}}`, "ips", "one page of several"},
		"JSON page by total":              {`{"total":2,"ips":["192.0.2.0/24"]}`, "ips", `its field "total"`},
		"JSON page by count":              {`{"count":3,"results":[{"ip":"192.0.2.1","tags":["a","b"]}]}`, "ip", `its field "count"`},
		"JSON page by both":               {`{"data":{"totalCount":"2","count":1,"rows":[{"from":"192.0.2.1","to":"192.0.2.9"}]}}`, "from..to", `its field "totalCount"`},
		"JSON page by meta":               {`{"data":[{"ip":"192.0.2.1"}],"meta":{"count":9}}`, "ip", "one page of several"},
		"JSON page by OData count":        {`{"@odata.count":2,"value":[{"ip":"192.0.2.1"}]}`, "ip", "one page of several"},
		"JSON page of two addresses each": {`{"total":2,"items":[{"ip":"192.0.2.1","gateway":"192.0.2.254"}]}`, "ip", `its field "total"`},
		"JSON page of nested pairs":       {`{"total":2,"items":[{"fields":{"ip":"192.0.2.1","gateway":"192.0.2.254"}}]}`, "ip", `its field "total"`},
		"JSON page with inner lists":      {`{"total":2,"items":[{"ip":"192.0.2.1","dns":["192.0.2.53"]}]}`, "ip", `its field "total"`},
		"JSON page beside own address":    {`{"total":2,"ips":["192.0.2.1"],"client":"192.0.2.9"}`, "ips", `its field "total"`},
		"JSON page of a map":              {`{"total":3,"items":{"x":"192.0.2.1","y":"192.0.2.9"}}`, "items.*", `its field "total"`},
		"JSON page of a map of objects":   {`{"total":2,"items":{"x":{"ip":"192.0.2.1","gateway":"192.0.2.9"}}}`, "items.*.ip", `its field "total"`},
		"JSON page of a map of one":       {`{"total":2,"items":{"x":{"ip":"192.0.2.1"}}}`, "ip", `its field "total"`},
		"JSON page of a map of lists":     {`{"total":2,"items":{"x":["192.0.2.1","192.0.2.5","192.0.2.9"],"y":[]}}`, "items.*", `its field "total"`},
		"JSON page of a wrapped map":      {`{"body":{"total":2,"items":{"x":"192.0.2.1"}}}`, "items.*", `its field "total"`},
		"JSON page of a map at the top":   {`{"meta":{"total":2},"x":{"ip":"192.0.2.1"}}`, "*.ip", `its field "total"`},
		"JSON page token beside a map":    {`{"body":{"nextToken":"x","items":{"x":"192.0.2.1"}}}`, "items.*", `its field "nextToken"`},
		"JSON page cursor beside a map":   {`{"cursor":"x","items":{"x":"192.0.2.1"}}`, "items.*", `its field "cursor"`},
		"JSON page beside a longer list":  {`{"total":2,"columns":["id","ip","name"],"rows":[{"ip":"192.0.2.1"}]}`, "ip", `its field "total"`},
		"JSON page beside all the ids":    {`{"total":2,"limit":1,"ids":[1,2],"rows":[{"ip":"192.0.2.1"}]}`, "ip", `its field "total"`},
		"JSON page beside a whole list":   {`{"x":{"total":2,"ips":["192.0.2.1"]},"y":{"total":3,"ips":["192.0.2.3","192.0.2.5","192.0.2.7"]}}`, "*.ips", `its field "total"`},
		"JSON page of hits":               {`{"hits":{"total":{"value":25},"hits":[{"_source":{"ip":"192.0.2.1"}}]}}`, "ip", `its field "total"`},
		"JSON page by number found":       {`{"response":{"numFound":25,"start":0,"docs":[{"ip":"192.0.2.1"}]}}`, "ip", `its field "numFound"`},
		"JSON page by result count":       {`{"result_count":25,"results":[{"ip":"192.0.2.1"}]}`, "ip", `its field "result_count"`},
		"JSON page by a token as offset":  {`{"records":[{"fields":{"ip":"192.0.2.1"}}],"offset":"itr1/rec2"}`, "ip", `its field "offset"`},
		"JSON page by cursor":             {`{"ips":["192.0.2.1"],"result_info":{"count":1,"cursor":"x"}}`, "ips", `its field "cursor"`},
		"JSON pairs in arrays":            {`[["192.0.2.1", "192.0.2.20"], ["198.51.100.7", "198.51.100.7"]]`, "", "write a dash"},
		"plain tabbed pair, then hosts":   {"192.0.2.1\t192.0.2.254\n198.51.100.7\n203.0.113.0/24\n", "", "line 1"},
		"plain hosts, then a pair":        {strings.Repeat("198.51.100.7\n", 9000) + "192.0.2.1\t192.0.2.254", "", "line 9001"},
		"plain round pair among hosts":    {"198.51.100.7\n192.0.2.0,192.0.2.255\n203.0.113.0/24\n", "", "may be a range"},
		"plain, mostly pairs":             {"198.51.100.7\n192.0.2.1 192.0.2.9\n192.0.2.20 192.0.2.29\n", "", "may be a range"},
		"JSON page zero":                  {`{"ips":["192.0.2.0/24"],"number":0,"totalPages":2}`, "ips", "one page of several"},
		"JSON page not the last":          {`{"ips":["192.0.2.1"],"isLast":false}`, "ips", `its field "isLast"`},
		"JSON page with more":             {`{"ips":["192.0.2.1"],"more":true}`, "ips", `its field "more"`},
		"JSON page cut by a limit":        {`{"ips":["192.0.2.1"],"limit_reached":true,"next":null}`, "ips", `its field "limit_reached"`},
		"JSON page cut by the time":       {`{"timed_out":true,"hits":{"hits":[{"ip":"192.0.2.1"}]}}`, "ip", `its field "timed_out"`},
		"JSON page in time":               {`{"timed_out":false,"total":2,"ips":["192.0.2.1"]}`, "ips", `its field "total"`},
		"JSON page by a key":              {`{"ips":["192.0.2.1"],"LastEvaluatedKey":{"id":{"S":"x"}}}`, "ips", `its field "LastEvaluatedKey"`},
		"JSON page after a token":         {`{"ips":["192.0.2.1"],"meta":{"pagination":{"after":"x"}}}`, "ips", `its field "after"`},
		"JSON page after its counts":      {`[{"page":1,"pages":3},[{"ip":"192.0.2.1"}]]`, "ip", "one page of several"},
		"JSON Lines end in a token":       {cidrLines + `{"next_cursor":"x"}`, "cidr", `its field "next_cursor"`},
		"JSON page id":                    {`{"ips":["192.0.2.0/24"],"next_page_id":"x"}`, "ips", "one page of several"},
		"CSV of countries, verdicts":      {"cidr,country,action\n192.0.2.0/24,DE,allow\n198.51.100.7,FR,deny\n", "", "select action=allow"},
		"CSV of countries, no header":     {"192.0.2.0/24,DE,allow,x\n198.51.100.7,FR,deny,y\n", "", "some rows say allow"},
		"CSV of countries, lengths":       {"ip,country,prefix_len\n192.0.2.0,DE,24\n", "", "mask or prefix length"},
		"plain pairs, an empty row":       {"192.0.2.1,192.0.2.254\n,\n198.51.100.1,198.51.100.9\n", "", "may be a range"},
		"JSON data with errors":           {`{"data":{"v4":["192.0.2.0/24"],"v6":null},"errors":[{"message":"timeout"}]}`, "v4,v6", `says "timeout"`},
		"JSON Lines end in an error":      {cidrLines + `{"error":"timeout"}`, "cidr", "line 3: the reply has an error"},
		"YAML page token":                 {"metadata: {continue: x}\nips: [192.0.2.1]\n", "ips", "one page of several"},
		"YAML bad except":                 {"cidr: 192.0.2.0/24\nexcept: [192.0.2.300]\n", "cidr", "line 2"},
		"XML list":                        {"<?xml version='1.0'?>\n<ips><ip>192.0.2.1</ip></ips>", "", "XML is not read"},
		"plain, all commented":            {"; IP addresses\n;198.51.100.7\n", "", "no entries"},
		"plain, all after ;":              {";cidr\n;198.51.100.7\n", "", "starts with ; is a comment"},
		"plain block ends":                {blockEnds, "", "range, as 192.0.2.0-192.0.2.255, or two addresses"},
		"plain small blocks":              {"# ends\n192.0.2.8 192.0.2.15\n2001:db8::\t2001:db8::7\n", "", "for ranges write the dash"},
		"plain round ends":                {"192.0.2.1;192.0.2.9\n198.51.100.0;198.51.102.255\n", "", "select 1..2"},
		"plain nginx":                     {"allow 192.0.2.0/24;\nallow 198.51.100.7;\ndeny all;\n", "", "copy just the addresses to allow"},
		"plain ipset":                     {"create a hash:net family inet\nadd a 192.0.2.0/24\n", "", "copy just the addresses to allow"},
		"plain label":                     {"192.0.2.0/24 office\n", "", "put # before a label"},
		"CSV ; row or comment":            {"site,cidr\nParis,192.0.2.0/24\n;Oslo,198.51.100.7\n", "", "put a space after the ;"},
		"CSV ; second column":             {"192.0.2.0/24;2001:db8::/48\n;2001:db8:1::/48\n", "2", "add a header if this is a row"},
		"CSV range advice":                {rangeTable, "", "select start_ip..end_ip"},
		"CSV range, both ends":            {rangeTable, "start_ip,end_ip", "select start_ip..end_ip"},
		"CSV range, unnamed":              {rangeTable[len("start_ip,end_ip,owner\n"):], "", "select 1..2"},
		"CSV range, reversed":             {rangeTable, "2..1", "ends before it starts"},
		"CSV range, one end":              {rangeTable + "203.0.113.1,,Rome\n", "1..2", "line 4"},
		"CSV range in a cell":             {"site,ips\nParis,\"192.0.2.0, 192.0.2.255\"\n", "", "write a dash"},
		"CSV filter value":                {actions, "cidr+action=alow", "action: Allow, allow, do not allow"},
		"CSV filter column":               {actions, "cidr+act=allow", "columns action, cidr, env"},
		"CSV position":                    {actions, "4", "matches nothing"},
		"CSV position, length":            {"net,prefix length\n192.0.2.0,24\n", "1", "select 1/2"},
		"TSV count or length":             {counts, "", "select 1/2 for the network"},
		"TSV position, mistype":           {"192.0.2\t4\n" + counts, "1", "bad entry or a heading"},

		"CSV ends by position":   {"IP From,IP To\n192.0.2.3,192.0.2.9\n", "1,2", "select IP From..IP To"},
		"CSV ends, no header":    {"192.0.2.0,192.0.2.255,Paris\n", "2,1", "select 1..2"},
		"CSV ends, other names":  {"von;bis\n192.0.2.0;192.0.2.255\n", "von,bis", "select von..bis"},
		"CSV filter, not equal":  {actions, "cidr+action!=allow", "can only be COLUMN=VALUE"},
		"CSV filter, negated":    {actions, "!action=allow", "can only be COLUMN=VALUE"},
		"CSV filter, apart":      {actions, "cidr,action=allow", "select cidr+action=allow"},
		"CSV masks and lengths":  {"network,mask\n192.0.2.0,24\n198.51.100.0,255.255.255.0\n", "network", `line 3: "198.51.100.0": ambiguous`},
		"CSV some lengths":       {"network,bits\n192.0.2.0,24\n198.51.100.7,n/a\n", "network", "select 1/2"},
		"CSV mask as subnet":     {"network,subnet\n192.0.2.0,255.255.255.0\n", "network", "select 1/2"},
		"CSV mask, by position":  {"192.0.2.0,255.255.255.0,Paris\n", "1", "select 1/2"},
		"JSON length as a float": {`{"network": "192.0.2.0", "mask_len": 24.0}`, "network", "select network/mask_len"},
		"JSON lower and upper":   {`[{"lower": "192.0.2.3", "upper": "192.0.2.9"}]`, "lower,upper", "select lower..upper"},
		"JSON ends by *":         {`{"r": {"start": "192.0.2.3", "end": "192.0.2.9"}}`, "r.*", "select start..end"},
		"JSON ends in arrays":    {`[["192.0.2.0", "192.0.2.255"]]`, "", "write a dash"},
		"YAML folded comment":    {"w: >-\n  192.0.2.0/24, # Paris\n  198.51.100.7\n", "w", "write | in its place"},

		"JSON range advice":     {rangeFields, "", "select items.startIpAddress..items.endIpAddress"},
		"JSON range, both ends": {rangeFields, "startIpAddress,endIpAddress", "select startIpAddress..endIpAddress"},
		"JSON range, no end":    {rangeFields, "startIpAddress..end", `"end": the field is missing`},
		"JSON range, lists":     {`{"a": ["192.0.2.0"], "b": ["192.0.2.9"]}`, "a..b", "must hold one value"},
		"JSON range, no dash":   {`["192.0.2.0,192.0.2.255"]`, "", "write a dash"},
		"JSON length unasked":   {lengthFields, "network", "select network/mask_len"},
		"JSON netmask unasked":  {`{"nets": ["192.0.2.0"], "netmask": "255.255.255.0"}`, "nets", "select nets/netmask"},
		"JSON under many keys":  {cells, "ip_ranges", "as in *.ip_ranges"},
		"JSON every key, mixed": {`{"allow": {"a": "192.0.2.1", "note": "none"}}`, "allow.*", `"none"`},
		"JSON filter value":     {categories, "ips+category=Optimise", "category: Allow, Default, Optimize"},
		"JSON filter field":     {categories, "ips+kind=Optimize", `no field "kind" beside "ips"`},
		"JSON filter alone":     {categories, "category=Optimize", "these fields hold addresses: ips"},
		"JSON commented string": {`[";192.0.2.1"]`, "", "only a comment"},
		"JSON Lines, no field":  {cidrLines, "", "select a field"},
		"JSON Lines, cut off":   {cidrLines + `{"cidr":"203.0`, "cidr", "line 3: the JSON is cut off"},
		"JSON Lines, stray":     {cidrLines + "203.0.113.1", "cidr", "line 3: not a JSON object"},
		"YAML indented too far": {"- 192.0.2.1\n  - 198.51.100.7\n", "", "line 1: the item below this one is indented too far"},
	})
}

func TestFilterMayMatchNothingIfEmptyIsAllowed(t *testing.T) {
	for text, selected := range map[string]string{actions: "cidr+action=log", categories: "ips+category=log", "cidr,action\n": "cidr+action=log"} {
		got, err := feed.Decoder{Select: []string{selected}, AllowEmpty: true}.Decode(strings.NewReader(text))
		require.NoError(t, err)
		assert.True(t, got.IsEmpty())
	}
}

func TestWholePathIsTakenAmongManyThatEndLikeIt(t *testing.T) {
	var text strings.Builder
	text.WriteString(`[{"ip": "192.0.2.0/24"}`)
	for i := range 2000 {
		fmt.Fprintf(&text, `, {"k%d": {"ip": "203.0.113.1"}}`, i)
	}
	got, err := sample{selected: "ip"}.decode(text.String() + `, {"ip": "198.51.100.7"}]`)
	require.NoError(t, err)
	assert.Equal(t, ab, got.String())
}

// Each format reads its own sample, and refuses the others' unless it is more general.
func TestFormatIsPinned(t *testing.T) {
	samples := map[feed.Format]string{
		feed.Plain: "plain", feed.CSV: "CSV", feed.JSON: "JSON list", feed.JSONLines: "JSON Lines", feed.YAML: "YAML list",
		feed.Geofeed: "geofeed", feed.Delegated: "delegated", feed.AWS: "AWS", feed.Azure: "Azure", feed.Fastly: "Fastly",
		feed.GitHub: "GitHub", feed.Google: "Google", feed.Oracle: "Oracle", feed.Spamhaus: "Spamhaus",
	}
	alsoReads := map[feed.Format]feed.Format{feed.YAML: feed.JSON, feed.CSV: feed.Geofeed}
	for pinned := range samples {
		for format, name := range samples {
			s := goodSamples[name]
			d := s.decoder()
			d.Format = pinned
			got, err := d.Decode(strings.NewReader(s.text))
			if format == pinned || format == alsoReads[pinned] && err == nil {
				require.NoError(t, err, pinned)
				assert.Equal(t, s.want, got.String())
			} else {
				assert.ErrorIs(t, err, errors.NotValid, "%s as %s", format, pinned)
			}
		}
		for _, text := range []string{"product,version\nfoo,1.2.3.4\n", "Too many requests, 192.0.2.1\n", "<h1>Down</h1>"} {
			_, err := feed.Decoder{Format: pinned, AllowEmpty: true}.Decode(strings.NewReader(text))
			assert.ErrorIs(t, err, errors.NotValid, "%q as %s", text, pinned)
		}
	}
}

func TestFormatSettlesWhatIsAmbiguous(t *testing.T) {
	got, err := feed.Decoder{Format: feed.Plain}.Decode(strings.NewReader("192.0.2.0,192.0.2.255"))
	require.NoError(t, err)
	assert.Equal(t, "192.0.2.0/32,192.0.2.255/32", got.String())

	got, err = feed.Decoder{Format: feed.JSON, Select: []string{"ip_prefix+region=us-east-1"}}.Decode(strings.NewReader(awsFeed))
	require.NoError(t, err)
	assert.Equal(t, b, got.String())

	_, err = feed.Decoder{Format: feed.Spamhaus}.Decode(strings.NewReader(cidrLines))
	require.ErrorContains(t, err, "cut off")
	_, err = feed.Decoder{Format: "xml"}.Decode(strings.NewReader(a))
	require.ErrorContains(t, err, `unknown format "xml": the formats are aws, azure, csv`)
}
