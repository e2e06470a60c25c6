package objfile

import (
	"bytes"
	"errors"
	"io"

	"github.com/ulikunitz/xz"
)

const miniDebugSection = ".gnu_debugdata"

// maxMiniDebug is several times what the largest programs, such as browsers, unpack to.
const maxMiniDebug = 512 << 20

// miniDebugFile unpacks the small ELF file in which Fedora and Android keep the names
// of the functions that a program does not export. It is nil if there is none.
func (f *File) miniDebugFile() (*File, error) {
	packed, err := f.Contents(miniDebugSection)
	if err != nil || packed == nil {
		return nil, err
	}
	image, err := unpackXZ(packed, min(maxMiniDebug, maxInflation*int64(len(packed))))
	if err != nil {
		return nil, Damaged(miniDebugSection, 0, "cannot decompress: %v", err)
	}
	mini, err := Parse(image)
	if err != nil {
		return nil, Damaged(miniDebugSection, 0, "%v", err)
	}
	return mini, nil
}

func unpackXZ(packed []byte, limit int64) (_ []byte, err error) {
	defer Guard("the stream", &err)
	if claimsHugeDictionary(packed) {
		return nil, errors.New("its dictionary is implausibly large")
	}
	stream, err := xz.ReaderConfig{SingleStream: true}.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	image, err := io.ReadAll(io.LimitReader(stream, limit+1))
	if int64(len(image)) > limit {
		return nil, errors.New("it is implausibly large")
	}
	return image, err
}

// claimsHugeDictionary looks at the first block's header. The library allocates what
// that asks for, up to 4 GiB, where xz -9 uses 64 MiB.
func claimsHugeDictionary(packed []byte) bool {
	const streamHeader, lzma2, codeOf64MiB = 12, "\x21\x01", 28
	if len(packed) <= streamHeader {
		return false
	}
	header := packed[streamHeader:min(len(packed), streamHeader+4*int(packed[streamHeader]))]
	i := bytes.LastIndex(header, []byte(lzma2))
	return i >= 0 && i+2 < len(header) && header[i+2] > codeOf64MiB
}
