package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `start                  [alpha beta]
beta fails its check   [alpha]
gamma is enabled       [alpha gamma]
alpha is removed       [gamma]
gamma fails its check  [sorry-page]
beta recovers          [beta]
`, out.String())
	})
}
