// Where an axis has its marks, and what they say.

import { DAY, HOUR, MINUTE, SECOND } from '../lib/format.js'

/** @typedef {{at: number, label: string}} Tick */

const TIME_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 15, 30].flatMap((n) => [n * SECOND, n * MINUTE]),
  ...[1, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 14].map((n) => n * DAY),
].sort((a, b) => a - b)
const MONTH = 30.44 * DAY
const DAY_NAME = new Intl.DateTimeFormat('en-GB', { timeZone: 'UTC', day: 'numeric', month: 'short' })
const MONTH_NAME = new Intl.DateTimeFormat('en-GB', { timeZone: 'UTC', month: 'short', year: 'numeric' })

/**
 * The least of 1, 2 and 5 times a power of ten that is not below `least`.
 * @param {number} least
 */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least))
  return power * ([1, 2, 5].find((digit) => digit * power >= least) ?? 10)
}

/**
 * The multiples of a step within a range. They are counted, since adding a small step to a large number may not move it.
 * @param {number} from
 * @param {number} to
 * @param {number} step
 */
function multiples(from, to, step) {
  const first = Math.ceil(from / step)
  return Array.from({ length: Math.min(Math.floor(to / step) - first + 1, 100) }, (_, index) => (first + index) * step)
}

/**
 * @param {number} from
 * @param {number} to
 * @param {number} most
 * @returns {Tick[]}
 */
export function numberTicks(from, to, most) {
  const step = roundStep(to / most - from / most)
  const [size, place] = [Math.max(Math.abs(from), Math.abs(to)), Math.floor(Math.log10(step))]
  const digits = Math.min(Math.max(Math.floor(Math.log10(size)) - place, 0), 16)
  const format = new Intl.NumberFormat('en', { maximumFractionDigits: Math.min(Math.max(-place, 0), 20) })
  const isExtreme = size >= 1e12 || size < 1e-4
  return multiples(from, to, step).map((at) => ({ at, label: isExtreme && at !== 0 ? at.toExponential(digits) : format.format(at + 0) }))
}

/**
 * @param {number} from
 * @param {number} to
 * @param {number} most
 * @returns {Tick[]}
 */
export function timeTicks(from, to, most) {
  const least = (to - from) / most
  const step = TIME_STEPS.find((it) => it >= least)
  if (step === undefined) return monthTicks(from, to, least / MONTH)
  return multiples(from, to, step).map((at) => {
    const time = new Date(at).toISOString().slice(-13, step < SECOND ? -1 : step < MINUTE ? -5 : -8)
    return { at, label: at % DAY === 0 ? DAY_NAME.format(at) : time }
  })
}

/**
 * @param {number} from
 * @param {number} to
 * @param {number} leastMonths
 */
function monthTicks(from, to, leastMonths) {
  const step = [1, 2, 3, 6].find((it) => it >= leastMonths) ?? 12 * roundStep(Math.max(leastMonths / 12, 1))
  const starts = multiples(from / MONTH - 4, to / MONTH + 4, step).map((month) => Date.UTC(1970, month))
  return starts.filter((at) => at >= from && at <= to).map((at) => ({ at, label: MONTH_NAME.format(at) }))
}
