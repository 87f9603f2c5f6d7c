//! Tests on a text as short as a topic. A library's would be a call and a loop over the last few bytes, which at that
//! length is most of the cost. These look at whole words, and let the last overlap the one before.

/// Nearly every topic is ASCII, and checking that takes a fifth of the instructions of `str::from_utf8`.
#[inline(always)]
pub(crate) fn utf8(bytes: &[u8]) -> Option<&str> {
    match ascii::AsciiStr::from_ascii(bytes) {
        Ok(text) => Some(text.as_str()),
        Err(_) => {
            std::hint::cold_path();
            str::from_utf8(bytes).ok()
        }
    }
}

#[inline(always)]
pub(crate) fn any_byte(bytes: &[u8], test: impl Fn(u8) -> bool + Copy) -> bool {
    if let Some((first, last)) = ends::<16>(bytes) {
        let mut middle = bytes[16..].as_chunks::<16>().0.iter();
        any_in(first, test) | any_in(last, test) || (bytes.len() > 32 && middle.any(|block| any_in(block, test)))
    } else if let Some((first, last)) = ends::<8>(bytes) {
        any_in(first, test) | any_in(last, test)
    } else {
        bytes.iter().any(|&byte| test(byte))
    }
}

#[cfg(feature = "broker")]
#[inline(always)]
pub(crate) fn same_bytes(one: &[u8], other: &[u8]) -> bool {
    one.len() == other.len()
        && match one.len() {
            4..8 => ends::<4>(one) == ends(other),
            8..16 => ends::<8>(one) == ends(other),
            16..=32 => ends::<16>(one) == ends(other),
            _ => one == other,
        }
}

/// Where `wanted` first is.
#[cfg(feature = "broker")]
#[inline(always)]
pub(crate) fn find_byte(bytes: &[u8], wanted: u8) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xFF;
    let mut at = 0;
    while let Some(word) = bytes[at..].first_chunk() {
        // The subtraction borrows from the first byte that is zero, and from none before it.
        let word = u64::from_le_bytes(*word) ^ (ONES * u64::from(wanted));
        let zeros = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if zeros != 0 {
            return Some(at + zeros.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    Some(at + bytes[at..].iter().position(|&byte| byte == wanted)?)
}

#[inline(always)]
fn ends<const N: usize>(bytes: &[u8]) -> Option<(&[u8; N], &[u8; N])> {
    bytes.first_chunk().zip(bytes.last_chunk())
}

#[inline(always)]
fn any_in<const N: usize>(block: &[u8; N], test: impl Fn(u8) -> bool) -> bool {
    block.iter().fold(false, |any, &byte| any | test(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sees_one_odd_byte_wherever_it_is_in_a_text_of_any_length() {
        for (length, filler) in (0..70).flat_map(|length| [b'.', b'0', 0xAF].map(|filler| (length, filler))) {
            let plain = vec![filler; length];
            assert!(!any_byte(&plain, |byte| byte == b'/') && same_bytes(&plain, &plain.clone()));
            assert_eq!(find_byte(&plain, b'/'), None);
            assert!(!same_bytes(&plain, &vec![filler; length + 1]));
            for at in 0..length {
                let mut odd = plain.clone();
                odd[at] = b'/';
                assert!(any_byte(&odd, |byte| byte == b'/') && !same_bytes(&plain, &odd), "{at} of {length}");
                odd[length - 1] = b'/';
                assert_eq!(find_byte(&odd, b'/'), Some(at));
            }
        }
    }
}
