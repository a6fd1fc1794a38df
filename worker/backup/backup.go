// Package backup copies a state directory that is in use into one archive.
package backup

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/worker/engine"
	"github.com/slipway-dev/slipway/worker/statedir"
)

// transient matches the files of the processes that run now, drafts, and the credential, which is made anew.
var transient = []string{
	"*.lock", "*.new", "serve.json", "ui.json", "engine.address", "engine.log*", "engine-*.log",
	engine.DatabaseFile + "*", engine.AuthorityFile, engine.CredentialFile,
}

// Write saves a state directory as a gzipped tar file, which appears whole or not at all.
func Write(ctx context.Context, dir statedir.Dir, path string) error {
	if path == "-" {
		return api.Errorf(api.InvalidInput, "a backup cannot go to standard output").WithHint("name a file")
	}
	if _, err := os.Lstat(path); err == nil {
		return api.Errorf(api.InvalidInput, "%s exists already", path).WithHint("choose another name, or remove it first")
	}
	if isInside(dir, path) {
		return api.Errorf(api.InvalidInput, "%s is inside the state directory", path).WithHint("put the backup somewhere else")
	}
	// Beside the archive, where there is room for it, and private like it.
	scratch, err := os.MkdirTemp(filepath.Dir(path), ".slipway-backup-")
	if err != nil {
		return api.Errorf(api.InvalidInput, "cannot write in %s: %v", filepath.Dir(path), errors.Unwrap(err))
	}
	defer func() { _ = os.RemoveAll(scratch) }()

	// The database goes first: keys and snapshots that are read later include all that its runs refer to.
	database, draft := filepath.Join(scratch, engine.DatabaseFile), filepath.Join(scratch, "archive")
	if err := engine.CopyDatabase(ctx, dir, database); err != nil {
		return err
	}
	if err := pack(ctx, draft, dir, database); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return statedir.Dir(filepath.Dir(path)).Install(draft, filepath.Base(path))
}

// Omits reports whether a backup lacks a file or directory that exists, since it lies outside the state directory.
func Omits(dir statedir.Dir, path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	if info.IsDir() {
		path = filepath.Join(path, "file")
	}
	return !isInside(dir, path)
}

func isInside(dir statedir.Dir, path string) bool {
	parent, _ := filepath.Abs(filepath.Dir(path))
	parent, _ = filepath.EvalSymlinks(parent)
	root, _ := filepath.EvalSymlinks(string(dir))
	relative, err := filepath.Rel(root, parent)
	return err == nil && filepath.IsLocal(relative)
}

func pack(ctx context.Context, path string, dir statedir.Dir, database string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	packed, _ := gzip.NewWriterLevel(file, gzip.BestSpeed) // the level is valid
	archive := tar.NewWriter(packed)
	if err = add(archive, engine.DatabaseFile, database); err == nil {
		err = fs.WalkDir(os.DirFS(string(dir)), ".", func(name string, _ fs.DirEntry, err error) error {
			if err == nil && !isTransient(name) {
				err = add(archive, name, dir.Path(name))
			}
			if errors.Is(err, fs.ErrNotExist) {
				err = nil // it was removed meanwhile
			}
			return errors.Join(err, ctx.Err())
		})
	}
	return errors.Join(err, archive.Close(), packed.Close(), file.Close())
}

func isTransient(name string) bool {
	for _, pattern := range transient {
		if matches, _ := filepath.Match(pattern, name); matches {
			return true
		}
	}
	return false
}

// add stores a file, a directory or a link, for its owner alone. A link to a file is stored as that file.
func add(archive *tar.Writer, name, path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	// A link to a key would lead nowhere once this host is lost.
	if target, err := os.Stat(path); err == nil && target.Mode().IsRegular() {
		info = target
	}
	header := &tar.Header{Name: name, ModTime: info.ModTime(), Mode: 0o600}
	switch {
	case info.IsDir():
		header.Typeflag, header.Name, header.Mode = tar.TypeDir, name+"/", 0o700
		return archive.WriteHeader(header)
	case info.Mode()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(path); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	case !info.Mode().IsRegular():
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	// The open file's size, since a key file may have been replaced just now.
	if info, err = file.Stat(); err != nil {
		return err
	}
	header.Size = info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(archive, file, header.Size)
	return err
}
