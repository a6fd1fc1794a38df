package view

import (
	"io"
	"os"
	"sync/atomic"
)

// Stream is a standard stream that remembers whether all that was written got out.
type Stream struct {
	io.Writer
	lost atomic.Bool
}

func (s *Stream) Write(data []byte) (int, error) {
	n, err := s.Writer.Write(data)
	if err != nil {
		s.lost.Store(true)
	}
	return n, err
}

// Lost reports whether a write has failed.
func (s *Stream) Lost() bool { return s.lost.Load() }

// fileOf returns the file behind a standard stream, or nil.
func fileOf[S any](stream S) *os.File {
	if wrapped, ok := any(stream).(*Stream); ok {
		return fileOf(wrapped.Writer)
	}
	file, _ := any(stream).(*os.File)
	return file
}
