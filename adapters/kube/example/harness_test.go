package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/cidrwatch/cidrwatch/adapters/kube/internal/kubetest"
)

// TestMain lets the test binary be the operator, so that a replica is a process
// that can be killed.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_OPERATOR") != "" {
		main()
		return
	}
	m.Run()
}

// cluster is one with the operator's account in it, and an audit log of all that
// the account does.
type cluster struct {
	*kubetest.Cluster
	rbac, kubeconfig, auditLog string
}

func newCluster(t *testing.T, namespace, rbacFile string) *cluster {
	dir := t.TempDir()
	file := func(name, format string, args ...any) string {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
		return path
	}
	rbac, err := os.ReadFile(rbacFile)
	require.NoError(t, err)
	c := &cluster{rbac: string(rbac), auditLog: file("audit.log", "")}
	c.Cluster = kubetest.Start(t, "--audit-log-path="+c.auditLog, "--audit-policy-file="+file("audit.yaml", `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Request, userGroups: ["system:serviceaccounts"]}]`))
	c.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n%s", namespace, rbac)

	token, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), "cidrwatch", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(t, err)
	c.kubeconfig = file("kubeconfig", `
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: u, user: {token: %q}}]`, c.URL, c.CAFile, token.Status.Token)
	return c
}

// request is an entry of the audit log.
type request struct {
	Verb           string
	ObjectRef      struct{ Resource string }
	ResponseStatus struct{ Code int }
	RequestObject  json.RawMessage
}

func (c *cluster) requests(t *testing.T) (all []request) {
	log, err := os.ReadFile(c.auditLog)
	require.NoError(t, err)
	for line := range bytes.Lines(log) {
		if bytes.HasSuffix(line, []byte("\n")) {
			var r request
			require.NoError(t, json.Unmarshal(line, &r))
			all = append(all, r)
		}
	}
	return all
}

// requireLeastRBAC checks that the account was granted exactly what it has used.
func (c *cluster) requireLeastRBAC(t *testing.T) {
	var granted, used []string
	for _, object := range kubetest.Decode(t, c.rbac) {
		var role rbacv1.Role
		require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role))
		for _, rule := range role.Rules {
			for _, verb := range rule.Verbs {
				for _, resource := range rule.Resources {
					granted = append(granted, verb+" "+resource)
				}
			}
		}
	}
	for _, r := range c.requests(t) {
		used = append(used, r.Verb+" "+r.ObjectRef.Resource)
	}
	require.NotEmpty(t, granted)
	require.ElementsMatch(t, granted, slices.Compact(slices.Sorted(slices.Values(used))))
}

type replica struct {
	*kubetest.Process
	t       *testing.T
	address string
}

func startReplica(t *testing.T, source, destination *cluster) *replica {
	self, err := os.Executable()
	require.NoError(t, err)
	r := &replica{t: t, address: fmt.Sprint("127.0.0.1:", kubetest.Port(t))}
	r.Process = kubetest.Run(t, t.TempDir(), []string{"BE_THE_OPERATOR=1"}, self,
		"-source", source.kubeconfig, "-namespace=shop", "-selector=app=checkout", "-override=egress",
		"-destination", destination.kubeconfig, "-policy-namespace=db", "-policy=from-checkout", "-guard=app=postgres",
		"-listen", r.address, "-linger=0")
	t.Cleanup(func() {
		if r.Stop(os.Kill); t.Failed() {
			t.Log(r.Log())
		}
	})
	return r
}

// await waits until a page has the status, and holds all the texts.
func (r *replica) await(path string, status int, texts ...string) {
	r.t.Helper()
	r.Await(r.t, func() error {
		resp, err := http.Get("http://" + r.address + path)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(resp.Body)
		lacks := func(text string) bool { return !strings.Contains(string(body), text) }
		if resp.StatusCode != status || slices.ContainsFunc(texts, lacks) {
			err = fmt.Errorf("want %d with %q, got %s:\n%s", status, texts, resp.Status, body)
		}
		return errors.Join(err, resp.Body.Close())
	})
}
