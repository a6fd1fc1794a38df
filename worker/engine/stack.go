package engine

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// Each call to one of the server's services gets a new goroutine, whose stack then doubles
// several times on the way through the interceptors. Copying those deep stacks took a tenth of a
// fleet's processor time. Decoding the request comes first, while there is little to copy, so it grows the stack at once.
func init() { encoding.RegisterCodecV2(roomyCodec{encoding.GetCodecV2(proto.Name)}) }

type roomyCodec struct{ encoding.CodecV2 }

func (c roomyCodec) Unmarshal(data mem.BufferSlice, message any) error {
	growStack(0)
	return c.CodecV2.Unmarshal(data, message)
}

// growStack has a large frame, which is only cleared if i is not 0.
//
//go:noinline
func growStack(i int) byte {
	if i == 0 {
		return 0
	}
	var frame [40 << 10]byte
	frame[i/2] = 1
	return frame[i]
}
