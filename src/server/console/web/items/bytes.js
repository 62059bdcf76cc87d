// A body's bytes as text and back, with none of them changed on the way.

/** A text box turns each carriage return into a line feed, so it is given this in their place. */
export const RETURN_SIGN = '␍'
const BYTES_A_LINE = 16

/** @param {string} base64 */
export function fromBase64(base64) {
  const binary = atob(base64)
  const bytes = new Uint8Array(binary.length)
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at)
  return bytes
}

/**
 * The text, byte order mark and all, unless the bytes are not UTF-8.
 * @param {Uint8Array} bytes
 * @param {boolean} isStart Whether they may end in the middle of a character.
 */
export function asText(bytes, isStart) {
  try {
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes, { stream: isStart })
  } catch {
    return undefined
  }
}

/**
 * How text goes into a text box and comes back, or nothing if it could not come back as it was.
 * @param {string} text
 */
export function draftOf(text) {
  const hasReturns = text.includes('\r')
  if (hasReturns && text.includes(RETURN_SIGN)) return undefined
  return {
    hasReturns,
    text: text.replaceAll('\r', RETURN_SIGN),
    /** @param {string} edited */
    restore: (edited) => (hasReturns ? edited.replaceAll(RETURN_SIGN, '\r') : edited),
  }
}

/** @param {Uint8Array} bytes */
export function hexDump(bytes) {
  const lines = []
  for (let at = 0; at < bytes.length; at += BYTES_A_LINE) {
    const line = [...bytes.subarray(at, at + BYTES_A_LINE)]
    const digits = line.map((byte) => byte.toString(16).padStart(2, '0')).join(' ')
    const letters = line.map((byte) => (byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : '·')).join('')
    lines.push(`${at.toString(16).padStart(8, '0')}  ${digits.padEnd(BYTES_A_LINE * 3)} ${letters}`)
  }
  return lines.join('\n')
}
