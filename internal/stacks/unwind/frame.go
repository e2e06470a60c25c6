package unwind

// MostFrames is how many frames a user stack keeps, besides the mark of a break.
const MostFrames = 512

// Frame is one word of a user stack: an address, the number of its file and a
// kind. A kernel stack's words are plain addresses.
type Frame uint64

const (
	fileShift, kindShift = 48, 62
	mostFiles            = 1<<(kindShift-fileShift) - 1
)

// The kinds of frame.
const (
	returnAddress = 0
	interrupted   = 1
	interpreted   = 2
	broken        = 3
)

// Address is where the code is.
func (f Frame) Address() uint64 { return uint64(f) & (1<<fileShift - 1) }

// Interrupted tells the address of an instruction from a return address.
func (f Frame) Interrupted() bool { return f>>kindShift == interrupted }

// Python tells a Python function, which has no address or file, from native code.
func (f Frame) Python() bool { return f>>kindShift == interpreted }

// PythonMissing is in a stack whose Python frames could not be read.
const PythonMissing Frame = interpreted << kindShift

// File is the number of the file that held the code, or 0.
func (f Frame) File() int { return int(f>>fileShift) & mostFiles }

// Broken returns the reason in the mark that ends a broken stack, or else 0.
func (f Frame) Broken() Reason {
	if f>>fileShift != broken<<(kindShift-fileShift) {
		return 0
	}
	return Reason(f.Address())
}

// Reason is why a stack is broken.
type Reason uint8

// The reasons. The numbers are stored, so a new one goes last.
const (
	noInformation Reason = iota + 1
	unsupportedInformation
	badReturnAddress
	notCode
	tooDeep
	tableLate
	noRoom
	notStored

	isPostponed = 0xff // within the probe only
)

var reasons = [...]struct{ constant, text string }{
	noInformation:          {"NO_INFORMATION", "no unwind information or frame pointer"},
	unsupportedInformation: {"UNSUPPORTED_INFORMATION", "unsupported unwind information"},
	badReturnAddress:       {"BAD_RETURN_ADDRESS", "bad or unreadable return address"},
	notCode:                {"NOT_CODE", "not in executable memory"},
	tooDeep:                {"TOO_DEEP", "more than 512 frames"},
	tableLate:              {"TABLE_LATE", "unwind table not loaded in time"},
	noRoom:                 {"NO_ROOM", "no room to store it"},
	notStored:              {"NOT_STORED", "its frames are not in this session"},
}

func (r Reason) String() string {
	if r == 0 || int(r) >= len(reasons) {
		return "unknown reason"
	}
	return reasons[r].text
}

// Fault is the reason as a link's .errors gives it.
func (r Reason) Fault() string {
	if r == tooDeep {
		return "a stack lost its outer frames, as it had " + r.String()
	}
	return "a stack is broken: " + r.String()
}

func (r Reason) mark() Frame { return broken<<kindShift | Frame(r) }
