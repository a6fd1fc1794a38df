package api_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
)

func TestURLCredentials(t *testing.T) {
	for address, public := range map[api.URL]string{
		"https://admin:pa#ss@host":                  "https://host",
		"https://admin:12/s?s@s@host/on":            "https://host/on",
		"admin:pw@host":                             "host",
		"admin:p://w@host":                          "host",
		"https://token@host":                        "https://host",
		"qemu+ssh://user:pw@host/system":            "qemu+ssh://host/system",
		"http://pdu/on?token=a#b&port=3":            "http://pdu/on?port=3",
		"http://pdu/cm?cmnd=On&Password=x&api_key=": "http://pdu/cm?cmnd=On",
		"http://pdu/on#access%5Ftoken=x":            "http://pdu/on",
	} {
		assert.NotEmpty(t, address.Credentials(), address)
		assert.Equal(t, public, address.Public())
	}
	for _, address := range []api.URL{
		"qemu+ssh://user@host/system", "qemu+ssh://user@[2001:db8::8]:22/system?keyfile=/k&sshauth=privkey",
		"[2001:db8::8]:623", "https://pdu:8443/on?port=3&action=on", "https://pdu/outlets/@3",
	} {
		assert.Empty(t, address.Credentials(), address)
	}
}
