package aws_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/cidrwatch/cidrwatch/adapters/aws"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func Example() {
	client, stop := pretendEC2()
	defer stop()

	target, err := aws.NewTarget(aws.TargetConfig{
		Client: client,
		Groups: []string{"sg-0123456789abcdef0"},
		Ports:  []aws.Port{{From: 5432}},
		Owner:  "billing",
	})
	if err != nil {
		log.Panic(err)
	}
	addresses := watcher.NewValue(setutil.MustParse("192.0.2.0/25", "192.0.2.128/25"))
	syncer := watcher.Sync(addresses.Watch(), target, watcher.SyncOptions{})
	if err := syncer.WaitReady(context.Background()); err != nil {
		log.Panic(err)
	}
	fmt.Println("stopped:", catacomb.Stop(syncer))
	// Output:
	// EC2 admits 192.0.2.0/24 to port 5432
	// stopped: <nil>
}

// Each CIDR takes a rule for each port. A second group, or MaxExtra, would make
// this set fit.
func ExampleTarget_Apply_quota() {
	client, stop := pretendEC2()
	defer stop()

	target, err := aws.NewTarget(aws.TargetConfig{
		Client: client,
		Groups: []string{"sg-0123456789abcdef0"},
		Ports:  []aws.Port{{From: 80}, {From: 443}},
		Owner:  "web",
		Quota:  5,
	})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(target.Apply(context.Background(), setutil.MustParse("192.0.2.1", "192.0.2.2", "192.0.2.200")))
	// Output:
	// sg-0123456789abcdef0: need 6 rules (CIDRs × ports = 3 × 2), have room for 5 (quota 5 a group, 0 taken by others): 3 IPv4 CIDRs do not fit in 2
}

// pretendEC2 stands for ec2.NewFromConfig. Its groups are empty, and it prints the
// rule that it is asked to add.
func pretendEC2() (client *ec2.Client, stop func()) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if cidr := r.FormValue("IpPermissions.1.IpRanges.1.CidrIp"); cidr != "" {
			fmt.Println("EC2 admits", cidr, "to port", r.FormValue("IpPermissions.1.FromPort"))
		}
		fmt.Fprintf(w, "<%sResponse/>", r.FormValue("Action"))
	}))
	return ec2.New(ec2.Options{Region: "us-east-1", BaseEndpoint: &server.URL}), server.Close
}
