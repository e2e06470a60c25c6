package kmem

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"
)

// The filesystems whose files have no place in any tree, and which name them in their own ways.
const (
	Sockets    = unix.SOCKFS_MAGIC
	Pipes      = unix.PIPEFS_MAGIC
	Namespaces = unix.NSFS_MAGIC
	Anonymous  = unix.ANON_INODE_FS_MAGIC
	Processes  = unix.PID_FS_MAGIC
)

// Deleted ends the path of a file that has been unlinked.
const Deleted = " (deleted)"

// Paths is what it takes to spell a struct path as /proc/PID/fd shows it to bpfsh.
type Paths struct {
	// RootMount and RootDentry are bpfsh's root directory, where a path starts.
	RootMount, RootDentry uint64

	// The rest are offsets. Those of a mount count from its struct vfsmount.
	Dentry struct{ Parent, Name, NameLength, Hashed, Operations, Inode, Superblock int64 }
	Mount  struct{ Start, Root, Parent, Point int64 }
	// NameMaker is d_dname, in a dentry's operations.
	NameMaker, Magic, InodeNumber, InodePrivate, NamespaceOperations, NamespaceName int64
}

// Paths finds the layout in the kernel's types, and bpfsh's root in its memory.
func (r *Reader) Paths(spec *btf.Spec) (*Paths, error) {
	layout, p := Layout{Spec: spec}, new(Paths)
	at := func(path string) int64 { return int64(layout.Offset(path)) }
	d, m := &p.Dentry, &p.Mount
	d.Parent, d.Name, d.NameLength = at("dentry.d_parent"), at("dentry.d_name.name"), at("dentry.d_name.len")
	d.Hashed, d.Operations, d.Inode, d.Superblock = at("dentry.d_hash.pprev"), at("dentry.d_op"), at("dentry.d_inode"), at("dentry.d_sb")
	m.Start = -at("mount.mnt")
	m.Root, m.Parent, m.Point = at("vfsmount.mnt_root"), m.Start+at("mount.mnt_parent"), m.Start+at("mount.mnt_mountpoint")
	p.NameMaker, p.Magic = at("dentry_operations.d_dname"), at("super_block.s_magic")
	p.InodeNumber, p.InodePrivate = at("inode.i_ino"), at("inode.i_private")
	p.NamespaceOperations, p.NamespaceName = at("ns_common.ops"), at("proc_ns_operations.name")
	fs, rootMount, rootDentry := at("task_struct.fs"), at("fs_struct.root.mnt"), at("fs_struct.root.dentry")
	if layout.Err != nil {
		return nil, layout.Err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	task, err := r.currentTask()
	w := walk{reader: r, err: err}
	p.RootMount, p.RootDentry = w.follow(task, fs, rootMount), w.follow(task, fs, rootDentry)
	return p, w.err
}

// walk reads until its first failure, and gives zeros after it.
type walk struct {
	reader *Reader
	err    error
}

// follow reads the word at each offset from the one before.
func (w *walk) follow(word uint64, offsets ...int64) uint64 {
	for _, offset := range offsets {
		if w.err != nil {
			return 0
		}
		word, w.err = w.reader.Number(word+uint64(offset), 8)
	}
	return word
}

func (w *walk) text(address uint64) (text string) {
	if w.err == nil {
		text, w.err = w.reader.String(address, unix.PathMax)
	}
	return text
}

// Path spells the path of a dentry in a struct vfsmount. Package compile does the same in a probe.
func (r *Reader) Path(p *Paths, mount, dentry uint64) (string, error) {
	w := walk{reader: r}
	isRoot := w.follow(dentry, p.Dentry.Parent) == dentry
	operations := w.follow(dentry, p.Dentry.Operations)
	if operations != 0 && w.follow(operations, p.NameMaker) != 0 && (!isRoot || dentry != w.follow(mount, p.Mount.Root)) {
		name := w.madeName(p, dentry)
		return name, w.err
	}
	path, suffix := "", ""
	if !isRoot && w.follow(dentry, p.Dentry.Hashed) == 0 {
		suffix = Deleted
	}
	const mostSteps = 2 * unix.PathMax
	for range mostSteps {
		parent, above := w.follow(dentry, p.Dentry.Parent), w.follow(mount, p.Mount.Parent)-uint64(p.Mount.Start)
		atTop := dentry == w.follow(mount, p.Mount.Root)
		switch {
		case w.err != nil, mount == p.RootMount && dentry == p.RootDentry, atTop && above == mount, !atTop && parent == dentry:
			return cmp.Or(path, "/") + suffix, w.err
		case atTop:
			mount, dentry = above, w.follow(mount, p.Mount.Point)
		default:
			path, dentry = "/"+w.text(w.follow(dentry, p.Dentry.Name))+path, parent
		}
	}
	return "", fmt.Errorf("the path is more than %d directories deep", mostSteps)
}

func (w *walk) madeName(p *Paths, dentry uint64) string {
	inode, name := w.follow(dentry, p.Dentry.Inode), w.text(w.follow(dentry, p.Dentry.Name))
	numbered := func(kind string) string { return fmt.Sprintf("%s:[%d]", kind, w.follow(inode, p.InodeNumber)) }
	switch w.follow(dentry, p.Dentry.Superblock, p.Magic) {
	case Sockets:
		return numbered("socket")
	case Pipes:
		return numbered("pipe")
	case Namespaces:
		return numbered(w.text(w.follow(inode, p.InodePrivate, p.NamespaceOperations, p.NamespaceName)))
	case Anonymous:
		return "anon_inode:" + name
	case Processes:
		return "anon_inode:[pidfd]"
	}
	return "/" + name + Deleted
}
