package task

// Direct runs the read of that name in this process. It takes a Request and returns a Reply, both as JSON.
type Direct func(name string, request []byte) ([]byte, error)
