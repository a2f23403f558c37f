package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/appmesh"
)

// emulator returns a client of the moto at endpoint. It reads no credentials.
func emulator(endpoint string) *appmesh.Client {
	return appmesh.New(appmesh.Options{
		Region:       "us-east-1",
		BaseEndpoint: &endpoint,
		HTTPClient:   undated{},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "dummy", SecretAccessKey: "dummy"}, nil
		}),
	})
}

// undated is an HTTP client that zeroes the dates in moto's replies. They are text
// where App Mesh's are numbers, and the SDK refuses the whole reply.
type undated struct{}

var textDate = regexp.MustCompile(`("(?:createdAt|lastUpdatedAt)":\s*)"[^"]*"`)

func (undated) Do(r *http.Request) (*http.Response, error) {
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(reply.Body)
	if err := errors.Join(err, reply.Body.Close()); err != nil {
		return nil, err
	}
	body = textDate.ReplaceAll(body, []byte("${1}0"))
	reply.Body, reply.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return reply, nil
}
