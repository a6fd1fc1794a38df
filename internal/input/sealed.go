package input

// BlankSealed replaces an input's sealed values, which differ each time they are sealed, until restore is called.
func BlankSealed(in Validator) (restore func()) {
	fields := Secrets(in)
	sealed := make([]string, len(fields))
	for i, field := range fields {
		if sealed[i] = field.Secret.Sealed; sealed[i] != "" {
			field.Secret.Sealed = "-"
		}
	}
	return func() {
		for i, field := range fields {
			field.Secret.Sealed = sealed[i]
		}
	}
}
