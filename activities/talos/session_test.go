package talos

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestALostReplyIsNotCalledAChangeThatDidNotHappen(t *testing.T) {
	assert.EqualError(t, classify(status.Error(codes.Unavailable, "EOF"), "reboot", "w-1"), "w-1 did not answer the request to reboot: EOF")
	assert.EqualError(t, classify(status.Error(codes.Internal, "locked"), "reboot", "w-1"), "w-1 did not reboot: locked")
}
