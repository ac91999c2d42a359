package console_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/durable/console"
	"github.com/retry/retry/durable/internal/storetest"
)

func TestADamagedLinkDoesNotWidenAFilter(t *testing.T) {
	s := newSite(t, storetest.SQLite(t), as(onCall))
	s.Add("acme", "waiting")
	for _, account := range []string{"50%", "a;b"} {
		p := s.get("?view=bulk&step=cancel&account=" + account)
		assert.Equal(t, http.StatusBadRequest, p.status)
		assert.Contains(t, p.text(), "This link is damaged")
	}
}

func TestAStatusIsStoredAsMeantOrRefused(t *testing.T) {
	s := newSite(t, storetest.SQLite(t), as(onCall))
	s.inbox.Post("acme", "stuck", http.StatusInternalServerError)
	form := s.click(s.get("?view=inbox"), "stuck")
	for _, status := range []string{"0", "0xC9", "2,01", "201.0", "-201"} {
		assert.Equal(t, http.StatusUnprocessableEntity, s.submit(form, "choice", "happened", "why", "checked", "status", status).status, status)
	}
	s.submit(form, "choice", "happened", "why", "checked", "status", " 0201 ")
	assert.Equal(t, http.StatusCreated, s.inbox.Post("acme", "stuck", http.StatusOK).Code)
}

func TestAFailingAuthorizeHookRefusesAndLogsNoSecret(t *testing.T) {
	const complaint = `Get "https://id.example/check?token=hunter2": EOF`
	for status, authorize := range map[int]console.Authorize{
		http.StatusForbidden:           func(*http.Request) (console.Operator, error) { return onCall, errors.New(complaint) },
		http.StatusInternalServerError: func(*http.Request) (console.Operator, error) { panic(complaint) },
	} {
		s := newSite(t, storetest.SQLite(t), authorize)
		s.Add("acme", "waiting")
		var p page
		assert.NotPanics(t, func() { p = s.get("") })
		assert.Equal(t, status, p.status)
		assert.NotContains(t, p.html, "waiting")
		assert.Contains(t, s.log.String(), "console: ")
		assert.NotContains(t, s.log.String(), "hunter2")
	}
}
