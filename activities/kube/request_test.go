package kube

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/internal/front"
)

func TestOnlyAKubernetesObjectIsBelievedWithoutAnAuditID(t *testing.T) {
	for words, own := range map[string]bool{
		`{"kind":"PodList","items":[]}`:                true,
		`{"apiVersion":"longhorn.io/v1beta2","items":`: true,
		`{"message":"sign in first"}`:                  false,
		`{}`:                                           false,
	} {
		assert.Equal(t, own, isOwn(front.Reply{Response: &http.Response{StatusCode: http.StatusOK}, Words: words}), words)
	}
}
