package operate_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/durable/internal/operate"
)

func TestANameThatLooksLikeAFieldStaysAsItWasTyped(t *testing.T) {
	message := "Pause.Why is empty" + operate.Filter{Lane: "Change.Why"}.Within()
	assert.Equal(t, `the reason is empty in lane "Change.Why"`, operate.OnPage(message))
	assert.Equal(t, `--why is empty in lane "Change.Why"`, operate.InFlags(message))
}
