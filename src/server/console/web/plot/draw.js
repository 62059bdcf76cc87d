// Paints a plot on a canvas.

import { numberTicks, timeTicks } from './ticks.js'

/**
 * @typedef {object} Line
 * @property {number[]} x In rising order.
 * @property {number[]} y
 * @property {number[]} [low] With `high`, the extremes that each point stands for.
 * @property {number[]} [high]
 * @property {(index: number) => boolean} [breaksBefore] Whether a point is too far from the last to be joined to it.
 * @property {(index: number) => import('../lib/widgets.js').Content} describe
 */

/**
 * @typedef {object} Scene
 * @property {Line[]} lines
 * @property {'time' | 'number' | string[]} axis Labels make it a bar chart, with a bar at each whole x from 0.
 * @property {[number, number]} extent How far one can zoom out.
 */

/**
 * Where things are on the canvas.
 * @typedef {object} Frame
 * @property {number} left
 * @property {number} right
 * @property {number} top
 * @property {number} bottom
 * @property {(x: number) => number} toX
 * @property {(y: number) => number} toY
 */

export const COLOURS = 6
/** Points with this many pixels each are marked. */
const ROOM_FOR_A_DOT = 8

/**
 * The index of the first number that is not below `x`.
 * @param {number[]} rising
 * @param {number} x
 */
export function search(rising, x) {
  let [low, high] = [0, rising.length]
  while (low < high) {
    const middle = (low + high) >>> 1
    if (rising[middle] < x) low = middle + 1
    else high = middle
  }
  return low
}

/**
 * The values in view, with a margin.
 * @param {Scene} scene
 * @param {[number, number]} view
 */
function valueRange({ lines, axis }, [from, to]) {
  let [least, most] = Array.isArray(axis) ? [0, 0] : [Infinity, -Infinity]
  for (const { x, y, low = y, high = y } of lines) {
    for (let at = search(x, from); x[at] <= to; at++) [least, most] = [Math.min(least, low[at]), Math.max(most, high[at])]
  }
  if (least > most) return [0, 1]
  const margin = Math.max(most / 16 - least / 16, Math.abs(most) * (least === most ? 0.05 : 1e-12)) || 1
  const floor = Array.isArray(axis) && least === 0 ? 0 : Math.max(least - margin, -Number.MAX_VALUE)
  return [floor, Math.min(most + margin, Number.MAX_VALUE)]
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Scene} scene
 * @param {[number, number]} view
 * @returns {Frame}
 */
export function draw(canvas, scene, view) {
  const { clientWidth: width, clientHeight: height } = canvas
  canvas.width = Math.round(width * devicePixelRatio)
  canvas.height = Math.round(height * devicePixelRatio)
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'))
  const style = getComputedStyle(canvas)
  pen.scale(devicePixelRatio, devicePixelRatio)
  pen.font = `11px ${style.fontFamily}`

  const [[from, to], [least, most]] = [view, valueRange(scene, view)]
  const values = numberTicks(least, most, Math.max(height / 45, 2))
  const left = Math.max(...values.map(({ label }) => pen.measureText(label).width), 20) + 10
  const [right, top, bottom] = [width - 8, 8, height - 24]
  /** @type {Frame} */
  const frame = {
    ...{ left, right, top, bottom },
    toX: (x) => left + ((x - from) / (to - from)) * (right - left),
    // Halved, so that the widest range does not overflow.
    toY: (y) => bottom - ((y / 2 - least / 2) / (most / 2 - least / 2)) * (bottom - top),
  }

  const places = placeTicks(scene, view, Math.max((right - left) / 80, 2))
  pen.fillStyle = style.getPropertyValue('--grid')
  for (const { at } of values) pen.fillRect(left, Math.round(frame.toY(at)), right - left, 1)
  for (const { at } of places) pen.fillRect(Math.round(frame.toX(at)), bottom, 1, 5)
  pen.fillRect(left, bottom, right - left, 1)
  pen.fillStyle = style.getPropertyValue('--faint')
  pen.textBaseline = 'middle'
  pen.textAlign = 'right'
  for (const { at, label } of values) pen.fillText(label, left - 8, frame.toY(at))
  pen.textAlign = 'center'
  for (const { at, label } of places) {
    const half = pen.measureText(label).width / 2
    pen.fillText(label, Math.min(Math.max(frame.toX(at), half), width - half), bottom + 15)
  }

  pen.beginPath()
  pen.rect(left, 0, width - left, bottom)
  pen.clip()
  scene.lines.forEach((line, index) => {
    pen.fillStyle = pen.strokeStyle = style.getPropertyValue(`--line-${index % COLOURS}`)
    // One more at each end, for the line to leave the frame by.
    const range = [Math.max(search(line.x, from) - 1, 0), Math.min(search(line.x, to) + 1, line.x.length)]
    if (Array.isArray(scene.axis)) drawBars(pen, frame, line, range, [index, scene.lines.length])
    else drawLine(pen, frame, line, range)
  })
  return frame
}

/**
 * @param {Scene} scene
 * @param {[number, number]} view
 * @param {number} most
 */
function placeTicks({ axis }, [from, to], most) {
  if (axis === 'time') return timeTicks(from, to, most)
  if (axis === 'number') return numberTicks(from, to, most)
  const step = Math.ceil((to - from) / most)
  const all = axis.map((label, at) => ({ at, label: label.length > 12 ? `${label.slice(0, 11)}…` : label }))
  return all.filter(({ at }) => at >= from && at <= to && at % step === 0)
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Frame} frame
 * @param {Line} line
 * @param {number[]} range
 */
function drawLine(pen, { toX, toY, left, right }, { x, y, low, high, breaksBefore }, [start, end]) {
  const [path, dots, extremes] = [new Path2D(), new Path2D(), new Path2D()]
  const isSparse = (end - start) * ROOM_FOR_A_DOT < right - left
  /** @param {number} at */
  const isApart = (at) => at === start || at === end || Boolean(breaksBefore?.(at))
  for (let at = start; at < end; at++) {
    const [px, py] = [toX(x[at]), toY(y[at])]
    path[isApart(at) ? 'moveTo' : 'lineTo'](px, py)
    if (low && high && low[at] !== high[at]) extremes.rect(px - 0.75, toY(high[at]), 1.5, toY(low[at]) - toY(high[at]))
    if (isSparse || (isApart(at) && isApart(at + 1))) {
      dots.moveTo(px, py)
      dots.arc(px, py, 2.25, 0, 2 * Math.PI)
    }
  }
  pen.globalAlpha = 0.4
  pen.fill(extremes)
  pen.globalAlpha = 1
  pen.lineWidth = isSparse ? 1.75 : 1.25
  pen.lineJoin = 'round'
  pen.stroke(path)
  pen.fill(dots)
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Frame} frame
 * @param {Line} line
 * @param {number[]} range
 * @param {[number, number]} place Which of how many bars side by side this line has.
 */
function drawBars(pen, { toX, toY }, { x, y }, [start, end], [index, count]) {
  const width = Math.min((toX(1) - toX(0)) * 0.75, 64 * count) / count
  for (let at = start; at < end; at++) {
    pen.fillRect(toX(x[at]) + (index - count / 2) * width, toY(0), Math.max(width - 1, 0.5), toY(y[at]) - toY(0))
  }
}
