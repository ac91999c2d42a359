package report_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/internal/lab/compare/report"
)

func TestSpliceChangesOnlyWhatIsBetweenItsMarkers(t *testing.T) {
	page := filepath.Join(t.TempDir(), "page.md")
	assert.ErrorContains(t, report.Splice(page, "a", "new"), "repository's root")

	require.NoError(t, os.WriteFile(page, []byte("top\n<!-- a -->\nold\n<!-- /a -->\n<!-- b -->\nend\n"), 0o644))
	require.NoError(t, report.Splice(page, "a", report.Table([][]string{{"x", "y"}, {"z", report.Count(1002003)}})))
	assert.ErrorContains(t, report.Splice(page, "b", "new"), "<!-- /b -->")

	got, err := os.ReadFile(page)
	require.NoError(t, err)
	assert.Equal(t, "top\n<!-- a -->\n\n| x | y |\n|---|--:|\n| z | 1,002,003 |\n\n<!-- /a -->\n<!-- b -->\nend\n", string(got))
}
