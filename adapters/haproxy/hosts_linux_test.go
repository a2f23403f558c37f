package haproxy_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/haproxy"
	"github.com/cidrwatch/cidrwatch/blocklist/blocklisttest"
	"github.com/cidrwatch/cidrwatch/internal/testkit/allowtest"
	"github.com/cidrwatch/cidrwatch/setutil"
)

const rule = "\thttp-request deny unless partner\n"

// revokes checks that a client whom HAProxy read from the file loses its access, both in
// a first change and in a later one. It returns the last error.
func (s *server) revokes(t *testing.T, target *haproxy.Target) (err error) {
	require.NoError(t, os.WriteFile(s.cfg.Path, []byte("192.0.2.1\n192.0.2.3\n192.0.2.5\n"), 0o644))
	s.reload(t)
	clients := []string{"192.0.2.1", "192.0.2.3", "192.0.2.5"}
	for ; len(clients) > 1; clients = clients[1:] {
		require.Equal(t, allowtest.Admitted, s.Ask(from(clients[0])))
		err = target.Apply(t.Context(), setutil.MustParse(clients[1:]...))
		require.Equal(t, allowtest.Forbidden, s.Ask(from(clients[0])), "after the error %v", err)
		require.Equal(t, allowtest.Admitted, s.Ask(from(clients[1])))
	}
	return err
}

func TestUnusualConfigurations(t *testing.T) {
	t.Parallel()
	alsoAs := func(name string) []string {
		return []string{rule, fmt.Sprintf("\tacl partner src -n -f '%s'\n", name) + rule}
	}
	for name, edits := range map[string]func(t *testing.T, path string) []string{
		"a file that is used too often to be listed": func(_ *testing.T, path string) []string {
			return []string{rule, strings.Repeat(fmt.Sprintf("\tacl partner src -n -f '%s'\n", path), 300) + rule}
		},
		"severities as numbers": func(*testing.T, string) []string {
			return []string{"level admin", "level admin severity-output number"}
		},
		"severities as words": func(*testing.T, string) []string {
			return []string{"level admin", "level admin severity-output string"}
		},
		"a second spelling": func(_ *testing.T, path string) []string {
			return alsoAs(filepath.Dir(path) + "/.//" + filepath.Base(path))
		},
		"a link to the file": func(t *testing.T, path string) []string {
			require.NoError(t, os.Symlink(path, path+".link"))
			return alsoAs(path + ".link")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := newPath(t)
			s := start(t, path, edits(t, path)...)
			assert.NoError(t, s.revokes(t, s.target))
			installed, err := s.target.Installed(t.Context())
			require.NoError(t, err)
			assert.Equal(t, "192.0.2.5/32", installed.String())
		})
	}
}

func TestRelativeSpellingIsAnError(t *testing.T) {
	path := newPath(t)
	t.Chdir(filepath.Dir(path)) // HAProxy starts here, and does not tell
	s := start(t, path, rule, rule+fmt.Sprintf("\tacl other src -n -f './%s'\n", filepath.Base(path)))
	assert.ErrorContains(t, s.revokes(t, s.target), "may be the same file")
}

func TestFileOfTheSameNameIsLeftAlone(t *testing.T) {
	t.Parallel()
	other := newPath(t)
	require.NoError(t, os.WriteFile(other, []byte("198.51.100.1\n"), 0o644))
	s := start(t, newPath(t), rule, fmt.Sprintf("\tacl partner src -n -f '%s'\n", other)+rule)
	assert.NoError(t, s.revokes(t, s.target))
	assert.Equal(t, allowtest.Admitted, s.Ask(from("198.51.100.1")))
}

// behind returns the config for a socket that relays to HAProxy's, and edits each
// command and each reply.
func (s *server) behind(t *testing.T, command, reply func(string) string) haproxy.TargetConfig {
	listener := allowtest.Listen(t, "127.0.0.1")
	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		server, err := net.Dial("tcp", s.cfg.Socket)
		if err != nil {
			return
		}
		defer func() { _ = server.Close() }()
		for commands, replies := bufio.NewScanner(client), bufio.NewReader(server); commands.Scan(); {
			fmt.Fprintln(server, command(commands.Text()))
			var text []byte
			for !strings.HasSuffix(string(text), "\n> ") {
				b, err := replies.ReadByte()
				if err != nil {
					return
				}
				text = append(text, b)
			}
			_, _ = io.WriteString(client, reply(string(text)))
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	cfg := s.cfg
	cfg.Socket = listener.Addr().String()
	return cfg
}

func unchanged(text string) string { return text }

// refusing has HAProxy refuse each command that starts so.
func refusing(start string) func(string) string {
	return func(command string) string {
		if strings.HasPrefix(command, start) {
			return "prepare acl #999"
		}
		return command
	}
}

func TestOldHAProxyIsRefusedAndStillRevokes(t *testing.T) {
	t.Parallel()
	s := start(t, newPath(t))
	for version, old := range map[string]bool{
		"2.2.9-2+deb11u6": true, "2.4.0-6cbbecf": true, "2.4.18": true, "2.5.9": true, "2.6.2": true, "2.7-dev2": true,
		"2.4.19": false, "2.6.3": false, "2.7.0": false, "2.10.0": false, "3.0-dev1": false,
	} {
		require.Empty(t, s.command("clear acl #0; add acl #0 192.0.2.1"))
		target := newTarget(t, s.behind(t, func(command string) string {
			assert.False(t, old && strings.HasPrefix(command, "prepare"), version)
			return command
		}, func(reply string) string {
			return regexp.MustCompile(`(?m)^Version: .*`).ReplaceAllString(reply, "Version: "+version)
		}))
		if err := target.Apply(t.Context(), setutil.Set{}); old {
			assert.ErrorContains(t, err, version+" is too old")
		} else {
			assert.NoError(t, err, version)
		}
		assert.Equal(t, allowtest.Forbidden, s.Ask(from("192.0.2.1")), version)
	}
}

func TestRefusedCommandStopsNoRevocation(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"prepare", "commit", "del", "add"} {
		s := start(t, newPath(t))
		require.Empty(t, s.command("add acl #0 ::ffff:192.0.2.1/128; add acl #0 ::ffff:192.0.2.3/128; add acl #0 192.0.2.5"))
		target := newTarget(t, s.behind(t, refusing(command), unchanged))
		_ = target.Apply(t.Context(), setutil.MustParse("192.0.2.1", "192.0.2.3"))
		assert.Equal(t, allowtest.Forbidden, s.Ask(from("192.0.2.5")), command)
		err := target.Apply(t.Context(), setutil.MustParse("192.0.2.1", "192.0.2.7"))
		assert.Equal(t, command == "add", err != nil, "%s: %v", command, err)
		assert.Equal(t, allowtest.Forbidden, s.Ask(from("192.0.2.3")), command)
		assert.Equal(t, allowtest.Admitted, s.Ask(from("192.0.2.1")), command)
	}
}

func TestSecondOwner(t *testing.T) {
	t.Parallel()
	s := start(t, newPath(t))
	s.RefusesASecondOwner(t, newTarget(t, s.cfg))
}

func TestBlocks(t *testing.T) {
	t.Parallel()
	s := start(t, newPath(t), "deny unless", "deny if")
	blocker, err := haproxy.NewBlocker(s.cfg)
	require.NoError(t, err)
	s.Blocks(t, blocker)
}

func TestRefusedAdditionUnblocksNobody(t *testing.T) {
	t.Parallel()
	s := start(t, newPath(t), "deny unless", "deny if")
	require.Empty(t, s.command("add acl #0 ::ffff:192.0.2.1/128"))
	require.Empty(t, s.command("add acl #0 ::ffff:198.51.100.1/128"))
	blocker, err := haproxy.NewBlocker(s.behind(t, refusing("add"), unchanged))
	require.NoError(t, err)
	assert.Error(t, blocker.Apply(t.Context(), blocklisttest.Of(setutil.MustParse("192.0.2.0/24"))))
	assert.Equal(t, allowtest.Forbidden, s.Ask(from("192.0.2.1")))
	assert.Equal(t, allowtest.Admitted, s.Ask(from("198.51.100.1")), "it is not on the list")
}
