//! Lays out compact JSON on lines, a piece at a time.

const INDENT: usize = 4;
/// Deeper values are indented no further, or a small value could take a vast number of spaces.
const MAX_INDENTS: usize = 16;

#[derive(Default)]
pub struct Layout {
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    has_just_opened: bool,
}

impl Layout {
    /// The next piece, laid out.
    pub fn apply(&mut self, compact: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(compact.len() * 2);
        for &byte in compact {
            if self.in_string {
                self.in_string = self.is_escaped || byte != b'"';
                self.is_escaped = !self.is_escaped && byte == b'\\';
                out.push(byte);
                continue;
            }
            let closes = matches!(byte, b']' | b'}');
            self.depth -= usize::from(closes);
            if closes != self.has_just_opened {
                self.new_line(&mut out);
            }
            out.push(byte);
            self.has_just_opened = matches!(byte, b'[' | b'{');
            self.depth += usize::from(self.has_just_opened);
            match byte {
                b'"' => self.in_string = true,
                b':' => out.push(b' '),
                b',' => self.new_line(&mut out),
                _ => {}
            }
        }
        out
    }

    fn new_line(&self, out: &mut Vec<u8>) {
        out.push(b'\n');
        out.resize(out.len() + self.depth.min(MAX_INDENTS) * INDENT, b' ');
    }
}
