//! JSON, Base64, URL encoding, compression and hashes.

use std::borrow::Cow;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use flate2::bufread::{GzDecoder, ZlibDecoder, ZlibEncoder};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha2::Digest;

use super::{Args, Env, Function, OrNull, Outcome, Stop, function, named};
use crate::Value;

const URL_RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub const TABLE: &[Function] = &[
    function(&["DECODE_JSON", "JSON_DECODE"], 1..=1, |args, env| {
        parse(args.str(0)?.as_bytes(), env)?.or_null()
    }),
    function(&["ENCODE_JSON", "JSON_ENCODE"], 1..=1, |args, env| {
        Ok(String::from_utf8(json(&args[0], env)?).or_null()?.into())
    })
    .taking_null(),
    function(&["ENCODED_SIZE"], 1..=1, |args, env| {
        Ok(if args[0].is_missing() { 0 } else { bytes(&args[0], env)?.len() }.into())
    })
    .taking_missing(),
    function(&["BASE64", "BASE64_ENCODE", "ENCODE_BASE64"], 1..=1, |args, env| {
        Ok(BASE64_STANDARD.encode(bytes(&args[0], env)?).into())
    })
    .taking_null(),
    function(&["BASE64_DECODE", "DECODE_BASE64"], 1..=1, |args, env| {
        let bytes = BASE64_STANDARD.decode(args.str(0)?).or_null()?;
        Ok(parse(&bytes, env)?.unwrap_or_else(|| Bytes::from(bytes).into()))
    }),
    function(&["URLENCODE"], 1..=1, |args, env| {
        let text = args.str(0)?;
        env.budget().check_room(3 * text.len())?;
        Ok(utf8_percent_encode(text, URL_RESERVED).to_string().into())
    }),
    function(&["URLDECODE"], 1..=1, |args, _| {
        let text = args.str(0)?.replace('+', " ");
        let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        let is_valid = text.split('%').skip(1).all(is_escape);
        is_valid.then(|| percent_decode_str(&text).decode_utf8_lossy().as_ref().into()).or_null()
    }),
    function(&["COMPRESS"], 1..=1, |args, env| {
        let encoder = ZlibEncoder::new(args.str(0)?.as_bytes(), flate2::Compression::default());
        Ok(BASE64_STANDARD.encode(drain(encoder, env)?).into())
    }),
    function(&["UNCOMPRESS"], 1..=1, |args, env| {
        let text = match BASE64_STANDARD.decode(args.str(0)?).or_null()?.as_slice() {
            gzip @ [0x1f, 0x8b, ..] => drain(GzDecoder::new(gzip), env)?,
            zlib => drain(ZlibDecoder::new(zlib), env)?,
        };
        Ok(String::from_utf8(text).or_null()?.into())
    }),
    function(&["HASHBYTES"], 1..=2, hash),
];

/// Gives nothing for what is not JSON.
fn parse(json: &[u8], env: &Env) -> Outcome<Option<Value>> {
    env.room_for_values(memchr::memchr3_iter(b',', b'[', b':', json).count())?;
    Ok(Value::from_json(json).ok())
}

fn json(value: &Value, env: &Env) -> Outcome<Vec<u8>> {
    env.budget().admit(value)?;
    let json = value.to_json();
    env.budget().check_room(json.len())?;
    Ok(json)
}

/// A binary value's own bytes, or any other's JSON.
fn bytes<'a>(value: &'a Value, env: &Env) -> Outcome<Cow<'a, [u8]>> {
    if let Value::Binary(bytes) = value { Ok(Cow::Borrowed(bytes)) } else { json(value, env).map(Cow::Owned) }
}

fn drain(mut reader: impl Read, env: &Env) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    while reader.by_ref().take(1 << 20).read_to_end(&mut bytes).or_null()? > 0 {
        env.budget().check_room(bytes.len())?;
        env.budget().check_time()?;
    }
    Ok(bytes)
}

fn digest<D: Digest>(bytes: &[u8]) -> Vec<u8> {
    D::digest(bytes).to_vec()
}

type Hash = fn(&[u8]) -> Vec<u8>;

const HASHES: &[(&str, Hash)] = &[
    ("md4", digest::<md4::Md4>),
    ("md5", digest::<md5::Md5>),
    ("sha224", digest::<sha2::Sha224>),
    ("sha256", digest::<sha2::Sha256>),
    ("sha384", digest::<sha2::Sha384>),
    ("sha512", digest::<sha2::Sha512>),
    ("sha512/224", digest::<sha2::Sha512_224>),
    ("sha512/256", digest::<sha2::Sha512_256>),
];

const POLYNOMIALS: &[(&str, u32)] =
    &[("ieee", 0xedb8_8320), ("castagnoli", 0x82f6_3b78), ("koopman", 0xeb31_d82e)];

fn hash(args: Args, env: &mut Env) -> Outcome {
    let (algorithm, options) = match args.get(1) {
        Some(Value::String(algorithm)) => (algorithm.as_str(), &Value::Missing),
        _ => args
            .options(1)
            .map(|options| (options.field("algorithm").as_str().unwrap_or("sha256"), options))?,
    };
    let input = args.str(0).map(|text| text.as_bytes().into()).or_else(|_| bytes(&args[0], env))?;
    let hash = match named(HASHES, algorithm) {
        Some(hash) => hash(&input),
        None if algorithm.eq_ignore_ascii_case("crc32") => {
            crc32(&input, polynomial(options.field("polynomial")).or_null()?).to_be_bytes().into()
        }
        None => return Err(Stop::Null),
    };
    Ok(hash
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect::<String>()
        .into())
}

fn polynomial(option: &Value) -> Option<u32> {
    match option {
        Value::Missing => Some(POLYNOMIALS[0].1),
        Value::String(text) => named(POLYNOMIALS, text).or_else(|| {
            text.strip_prefix("0x").map_or(text.parse(), |hex| u32::from_str_radix(hex, 16)).ok()
        }),
        _ => option.as_i64()?.try_into().ok(),
    }
}

/// The libraries build their tables for a polynomial that is known when they are compiled.
fn crc32(bytes: &[u8], polynomial: u32) -> u32 {
    let step = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * polynomial);
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step))
}
