//! Checks JSON and finds where its values end, without building them.
//!
//! Every byte that the proxy relays passes through here once. A general parser takes several times
//! as long, and needs a second pass to bound the nesting. A property test and a fuzz target hold
//! this one to what serde_json accepts.

use wide::u8x16;

use crate::lossy::unquote;

/// serde_json's `Value` takes an object with this key for whatever JSON its string holds. The proxy
/// would then judge one thing and pass on another.
const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// Why a scan has stopped.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    /// The byte at this offset, or the end of the text, has no place in JSON.
    Syntax(usize),
    TooDeep,
    ReservedKey,
    /// JSON, but not the object or array that was asked for, or too long a one.
    Shape,
}

/// A place in a JSON text.
pub(crate) struct Scanner<'a> {
    text: &'a str,
    at: usize,
    /// How many more objects and arrays may open here.
    levels: usize,
    /// The closing brackets that a value still owes. Nesting takes this, and not the stack.
    owed: Vec<u8>,
}

impl<'a> Scanner<'a> {
    /// Gives `read` the one value in `text`, which may nest `levels` deep.
    pub(crate) fn whole<T>(
        text: &'a str,
        levels: usize,
        read: impl FnOnce(&mut Self) -> Result<T, Flaw>,
    ) -> Result<T, Flaw> {
        let mut scanner = Self { text, at: blanks(text.as_bytes(), 0), levels, owed: Vec::new() };
        let found = read(&mut scanner)?;
        match blanks(text.as_bytes(), scanner.at) {
            end if end == text.len() => Ok(found),
            extra => Err(Flaw::Syntax(extra)),
        }
    }

    /// Whether the next value begins with `byte`.
    pub(crate) fn sees(&self, byte: u8) -> bool {
        self.text.as_bytes().get(self.at) == Some(&byte)
    }

    /// Passes over the next value, and returns its text.
    pub(crate) fn value(&mut self) -> Result<&'a str, Flaw> {
        let start = self.at;
        self.at = value(self.text.as_bytes(), start, self.levels, &mut self.owed)?;
        Ok(&self.text[start..self.at])
    }

    /// Passes over an object. `read` gets each key, in its quotes, and must pass over the value.
    pub(crate) fn members(
        &mut self,
        mut read: impl FnMut(&mut Self, &'a str) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        self.between(b'{', b'}', |scanner| {
            let (text, bytes, start) = (scanner.text, scanner.text.as_bytes(), scanner.at);
            let end = key(bytes, start)?;
            scanner.at = blanks(bytes, after(bytes, end, b':')?);
            read(scanner, &text[start..end])
        })
    }

    /// Passes over an array. `read` must pass over each item.
    pub(crate) fn items(
        &mut self,
        read: impl FnMut(&mut Self) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        self.between(b'[', b']', read)
    }

    fn between(
        &mut self,
        opener: u8,
        closer: u8,
        mut read: impl FnMut(&mut Self) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        if !self.sees(opener) {
            return self.value().and(Err(Flaw::Shape));
        }
        let bytes = self.text.as_bytes();
        self.levels = self.levels.checked_sub(1).ok_or(Flaw::TooDeep)?;
        self.at = blanks(bytes, self.at + 1);
        let mut has_more = !self.sees(closer);
        while has_more {
            read(self)?;
            self.at = blanks(bytes, self.at);
            has_more = self.sees(b',');
            if has_more {
                self.at = blanks(bytes, self.at + 1);
            }
        }
        self.at = after(bytes, self.at, closer)?;
        self.levels += 1;
        Ok(())
    }
}

// Each of these takes the offset at which something begins, and returns the one after it. They are
// inlined by force: a call costs as much as a short string does.

fn value(bytes: &[u8], mut at: usize, levels: usize, owed: &mut Vec<u8>) -> Result<usize, Flaw> {
    const NONE: u8 = 0;
    let mut closer = NONE;
    loop {
        if closer == b'}' {
            at = after(bytes, key(bytes, at)?, b':')?;
        }
        if bytes.get(at).is_some_and(|&byte| byte <= b' ') {
            at = blanks(bytes, at);
        }
        at = match bytes.get(at) {
            Some(b'"') => string(bytes, at + 1)?,
            Some(b'{' | b'[') if owed.len() == levels => return Err(Flaw::TooDeep),
            Some(&opener @ (b'{' | b'[')) => {
                let own = if opener == b'{' { b'}' } else { b']' };
                at = blanks(bytes, at + 1);
                if bytes.get(at) != Some(&own) {
                    owed.push(std::mem::replace(&mut closer, own));
                    continue;
                }
                at + 1
            }
            Some(b't') => word(bytes, at, b"true")?,
            Some(b'f') => word(bytes, at, b"false")?,
            Some(b'n') => word(bytes, at, b"null")?,
            _ => number(bytes, at)?,
        };
        loop {
            if closer == NONE {
                return Ok(at);
            }
            match bytes.get(at) {
                Some(b',') => break at += 1,
                Some(&byte) if byte == closer => closer = owed.pop().unwrap_or(NONE),
                Some(&byte) if is_blank(byte) => {}
                _ => return Err(Flaw::Syntax(at)),
            }
            at += 1;
        }
    }
}

#[inline(always)]
fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

fn blanks(bytes: &[u8], mut at: usize) -> usize {
    while bytes.get(at).is_some_and(|&byte| is_blank(byte)) {
        at += 1;
    }
    at
}

/// `wanted` must come next, but for blanks.
#[inline(always)]
fn after(bytes: &[u8], mut at: usize, wanted: u8) -> Result<usize, Flaw> {
    loop {
        match bytes.get(at) {
            Some(&byte) if byte == wanted => return Ok(at + 1),
            Some(&byte) if is_blank(byte) => at += 1,
            _ => return Err(Flaw::Syntax(at)),
        }
    }
}

#[inline(always)]
fn key(bytes: &[u8], at: usize) -> Result<usize, Flaw> {
    let start = after(bytes, at, b'"')?;
    let end = string(bytes, start)?;
    if end - start > RESERVED_KEY.len() && is_reserved(&bytes[start - 1..end]) {
        return Err(Flaw::ReservedKey);
    }
    Ok(end)
}

fn is_reserved(key: &[u8]) -> bool {
    matches!(key, [_, b'$' | b'\\', ..])
        && str::from_utf8(key).is_ok_and(|key| unquote(key) == RESERVED_KEY)
}

#[inline(always)]
fn word<const N: usize>(bytes: &[u8], at: usize, word: &[u8; N]) -> Result<usize, Flaw> {
    if bytes.get(at..at + N) == Some(word) { Ok(at + N) } else { Err(Flaw::Syntax(at)) }
}

#[inline(always)]
fn number(bytes: &[u8], mut at: usize) -> Result<usize, Flaw> {
    if bytes.get(at) == Some(&b'-') {
        at += 1;
    }
    at = if bytes.get(at) == Some(&b'0') { at + 1 } else { digits(bytes, at)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(bytes, at + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(at) {
        let sign = usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-')));
        at = digits(bytes, at + 1 + sign)?;
    }
    Ok(at)
}

#[inline(always)]
fn digits(bytes: &[u8], start: usize) -> Result<usize, Flaw> {
    let mut at = start;
    while let Some(b'0'..=b'9') = bytes.get(at) {
        at += 1;
    }
    if at > start { Ok(at) } else { Err(Flaw::Syntax(at)) }
}

/// From after the opening quote. Most strings are short and plain, and end within one vector.
#[inline(always)]
fn string(bytes: &[u8], start: usize) -> Result<usize, Flaw> {
    if let Some(head) = bytes.get(start..).and_then(<[u8]>::first_chunk) {
        let plain = stops(head).trailing_zeros() as usize;
        if head.get(plain) == Some(&b'"') {
            return Ok(start + plain + 1);
        }
    }
    long_string(bytes, start)
}

/// Takes 64 bytes at a time, and looks only at those that are not plain text.
fn long_string(bytes: &[u8], start: usize) -> Result<usize, Flaw> {
    let (blocks, tail) = bytes[start..].as_chunks::<64>();
    let mut unescaped_from = start;
    let mut end_in = |block: &[u8; 64], offset: usize| {
        let vectors = block.as_chunks().0.iter().rev();
        let mut stops = vectors.fold(0, |later, vector| later << 16 | u64::from(stops(vector)));
        while stops != 0 {
            let at = offset + stops.trailing_zeros() as usize;
            stops &= stops - 1;
            match bytes.get(at) {
                _ if at < unescaped_from => {}
                Some(b'"') => return Some(Ok(at + 1)),
                Some(b'\\') if is_escape(&bytes[at + 1..]) => unescaped_from = at + 2,
                _ => return Some(Err(Flaw::Syntax(at))),
            }
        }
        None
    };
    if let Some(end) = blocks.iter().zip((start..).step_by(64)).find_map(|(b, at)| end_in(b, at)) {
        return end;
    }
    // The zeros after the tail are stops, at which a string with no end fails.
    let mut last = [0; 64];
    last[..tail.len()].copy_from_slice(tail);
    end_in(&last, bytes.len() - tail.len()).unwrap_or(Err(Flaw::Syntax(bytes.len())))
}

/// A bit for each quote, backslash and control character.
#[inline(always)]
fn stops(bytes: &[u8; 16]) -> u32 {
    let bytes = u8x16::from_array(*bytes);
    let is_control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
    (bytes.simd_eq(b'"') | bytes.simd_eq(b'\\') | is_control).to_bitmask()
}

/// A lone surrogate passes, as JSON's grammar has it.
#[inline(always)]
fn is_escape(after_backslash: &[u8]) -> bool {
    match after_backslash {
        [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => true,
        [b'u', a, b, c, d, ..] => [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit),
        _ => false,
    }
}
