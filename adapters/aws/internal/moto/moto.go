// Package moto runs the AWS emulator of that name for this module's tests.
//
// Where it differs from AWS, as of version 5.1:
//
//   - It never pages, throttles or lags.
//   - A group's 60 rules are for both families together, and a prefix list counts
//     as one.
//   - A batch with a duplicate in it is installed up to the duplicate.
//   - It accepts a change to the CIDR of an IPv6 rule, and does not make it.
//   - App Mesh has error codes of its own, dates that the SDK cannot read, and
//     owners that are not account IDs.
package moto

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
)

// Program is the server's name on PATH, and Install says where to get it.
const (
	Program = "moto_server"
	Install = "pip install 'moto[server]'"
)

// Server is one emulator for all the tests of a package, since it is slow to
// start. The zero value is ready, and TestMain must stop it.
type Server struct {
	once sync.Once
	cmd  *exec.Cmd
	url  string
	err  error
}

// URL returns the server's loopback address, and starts program if need be.
func (s *Server) URL(tb testing.TB, program string) string {
	tb.Helper()
	s.once.Do(func() { s.url, s.err = s.start(program) })
	if s.err != nil {
		tb.Fatal(s.err)
	}
	return s.url
}

var listening = regexp.MustCompile(`Running on (http://127\.0\.0\.1:\d+)\s`)

func (s *Server) start(program string) (url string, err error) {
	log, err := os.CreateTemp("", "moto")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, log.Close(), os.Remove(log.Name())) }()
	cmd := exec.Command(program, "-H", "127.0.0.1", "-p", "0")
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "MOTO_EC2_LOAD_DEFAULT_AMIS=false")
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return "", err
	}
	s.cmd = cmd
	var output []byte
	for start := time.Now(); time.Since(start) < 3*time.Minute; time.Sleep(50 * time.Millisecond) {
		if output, err = os.ReadFile(log.Name()); err != nil {
			return "", err
		}
		if match := listening.FindSubmatch(output); match != nil {
			return string(match[1]), nil
		}
	}
	return "", fmt.Errorf("%s did not start:\n%s", program, output)
}

// Stop ends the server, if it was started.
func (s *Server) Stop() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait() // it reports the kill
	}
}

// Config returns an SDK configuration that reaches endpoint and nothing else. It
// reads no environment, and retries as the SDK does, but without the pauses.
func Config(endpoint string) aws.Config {
	return aws.Config{
		Region:       "us-east-1",
		BaseEndpoint: &endpoint,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "dummy", SecretAccessKey: "dummy"}, nil
		}),
		Retryer: func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) {
				o.RateLimiter = ratelimit.None
				o.Backoff = retry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return 0, nil })
			})
		},
	}
}
