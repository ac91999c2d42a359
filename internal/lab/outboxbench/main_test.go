package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestADrainEndsOnlyWhenEveryResultIsStored(t *testing.T) {
	ctx := t.Context()
	ours, theirs := openDatabase(ctx, "sqlite"), openDatabase(ctx, "sqlite")
	defer ours.close()
	defer theirs.close()

	drain(ctx, openOutbox(ctx, ours), 50)
	assert.True(t, ours.holds(ctx, "count(*) = 50 FROM retry_outbox_status WHERE state = 'succeeded'"))
	drain(ctx, openRiver(ctx, theirs), 50)
	assert.True(t, theirs.holds(ctx, "count(*) = 50 FROM river_job WHERE state = 'completed'"))
}
