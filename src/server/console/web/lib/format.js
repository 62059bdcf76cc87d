// Numbers, sizes and times as people read them. Times are in UTC, as the buckets' keys are.

export const SECOND = 1000
export const MINUTE = 60 * SECOND
export const HOUR = 60 * MINUTE
export const DAY = 24 * HOUR

const GROUPED = new Intl.NumberFormat('en')
const ROUNDED = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 })
const PRECISE = new Intl.NumberFormat('en', { maximumSignificantDigits: 6 })

/** @param {number} number */
export const count = (number) => GROUPED.format(number)

/** @param {number} number */
export const rounded = (number) => ROUNDED.format(number)

/**
 * A computed figure, such as a mean. Stored numbers are shown as they are spelled.
 * @param {number} number
 */
export function figure(number) {
  const size = Math.abs(number)
  return size >= 1e15 || (size > 0 && size < 1e-6) ? number.toExponential(5) : PRECISE.format(number)
}

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`

/** @param {number} size */
export function bytes(size) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB']
  const power = Math.min(Math.floor(Math.log2(Math.max(Math.abs(size), 1)) / 10), units.length - 1)
  return `${rounded(size / 1024 ** power)} ${units[power]}`
}

/** @param {number} seconds */
export function duration(seconds) {
  /** @type {[number, number, string][]} The least seconds for each unit, its length and its name. */
  const units = [[172_800, 86_400, 'days'], [3450, 3600, 'h'], [55, 60, 'min'], [1, 1, 's']]
  const [, length, name] = units.find(([least]) => seconds >= least) ?? [0, 0.001, 'ms']
  const amount = seconds / length
  return `${count(Number(amount.toFixed(amount < 10 && length !== 60 ? 1 : 0)))} ${name}`
}

/**
 * @param {number} time
 * @param {number} now
 */
export function ago(time, now) {
  const seconds = Math.round((now - time) / SECOND)
  if (Math.abs(seconds) < 5) return 'just now'
  return seconds < 0 ? `in ${duration(-seconds)}` : `${duration(seconds)} ago`
}

/**
 * A time as RFC 3339, with no fraction if it has none.
 * @param {number} time
 */
export const iso = (time) => new Date(time).toISOString().replace('.000Z', 'Z')

/**
 * A time to the second.
 * @param {number} time
 */
export const clock = (time) => new Date(time).toISOString().replace('T', ' ').slice(0, -5)
