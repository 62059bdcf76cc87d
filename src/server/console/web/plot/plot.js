// A plot that can be zoomed, moved and read, by pointer or by keyboard.

import { fill, h } from '../lib/dom.js'
import { COLOURS, draw, search } from './draw.js'

/** @typedef {import('./draw.js').Scene} Scene */
/** @typedef {[number, number]} Range */

export const PLOT_HINT = 'Drag to zoom, Shift+drag to move, double-click to see all'
const KEYS_HINT = 'Plus and minus zoom, the arrows move, 0 shows all, and comma and full stop read the points'
/** A shorter drag is a click. */
const LEAST_DRAG_PIXELS = 6
const LEAST_SPAN = { time: 100, bars: 2 }

export class Plot {
  #canvas = h('canvas')
  #selection = h('div', { class: 'selection', hidden: true })
  #marker = h('div', { class: 'marker', hidden: true })
  #tip = h('div', { class: 'tip', hidden: true, role: 'status' })
  #note = h('div', { class: 'note' })
  /** @type {Scene} */
  #scene = { lines: [], axis: 'number', extent: [0, 1] }
  /** @type {Range} */
  #view = [0, 1]
  /** @type {import('./draw.js').Frame | undefined} */
  #frame
  /** @type {{pixel: number, view: Range, moves: boolean} | undefined} */
  #drag
  /** The point that is being described. */
  #pointed = { line: 0, index: -1 }
  #onView

  /**
   * @param {AbortSignal} signal
   * @param {string} label
   * @param {(view: Range) => unknown} onView Hears of each zoom and move.
   */
  constructor(signal, label, onView = () => {}) {
    this.#onView = onView
    const attributes = { class: 'plot', tabindex: 0, role: 'application', 'aria-label': `${label}. ${KEYS_HINT}` }
    const element = h('div', attributes, this.#canvas, this.#selection, this.#marker, this.#tip, this.#note)
    this.element = element
    element.addEventListener('pointerdown', (event) => this.#press(event))
    element.addEventListener('pointermove', (event) => this.#move(event))
    element.addEventListener('pointerup', (event) => this.#release(event))
    element.addEventListener('pointercancel', () => this.#release())
    element.addEventListener('pointerleave', () => this.#point(0, -1))
    element.addEventListener('blur', () => this.#point(0, -1))
    element.addEventListener('dblclick', () => this.#go(this.#scene.extent))
    element.addEventListener('wheel', (event) => this.#wheel(event), { passive: false })
    element.addEventListener('keydown', (event) => this.#key(event))
    const observer = new ResizeObserver(() => this.#paint())
    observer.observe(element)
    signal.addEventListener('abort', () => observer.disconnect())
    addEventListener('themechange', () => this.#paint(), { signal })
  }

  /**
   * @param {Scene} scene
   * @param {{view?: Range, note?: string}} options The note is written across the plot.
   */
  show(scene, { view = scene.extent, note = '' } = {}) {
    this.#scene = scene
    this.#view = view
    this.#note.textContent = note
    this.#paint()
  }

  #paint() {
    this.#point(0, -1)
    if (this.element.clientWidth > 0) this.#frame = draw(this.#canvas, this.#scene, this.#view)
  }

  /** @param {Range} view It is kept within the extent. */
  #go([from, to]) {
    const { extent: [first, last], axis } = this.#scene
    const finest = Math.max(Math.abs(from), last - first) * 1e-9
    const least = axis === 'time' ? LEAST_SPAN.time : axis === 'number' ? finest : LEAST_SPAN.bars
    const span = Math.min(Math.max(to - from, least), last - first)
    const start = Math.max(Math.min((from + to - span) / 2, last - span), first)
    this.#view = [start, start + span]
    this.#paint()
    this.#onView(this.#view)
  }

  /**
   * @param {number} factor
   * @param {number} centre
   */
  #zoom(factor, centre = (this.#view[0] + this.#view[1]) / 2) {
    this.#go([centre + (this.#view[0] - centre) * factor, centre + (this.#view[1] - centre) * factor])
  }

  /** @param {number} share Of the view's width. */
  #pan(share, [from, to] = this.#view) {
    this.#go([from + (to - from) * share, to + (to - from) * share])
  }

  /** @param {MouseEvent} event */
  #pixel(event) {
    const { left = 0, right = 1 } = this.#frame ?? {}
    return Math.min(Math.max(event.clientX - this.element.getBoundingClientRect().left, left), right)
  }

  /** @param {number} pixel */
  #valueAt(pixel) {
    const { left = 0, right = 1 } = this.#frame ?? {}
    return this.#view[0] + ((pixel - left) / (right - left)) * (this.#view[1] - this.#view[0])
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (event.button !== 0) return
    this.element.setPointerCapture(event.pointerId)
    this.#drag = { pixel: this.#pixel(event), view: this.#view, moves: event.shiftKey }
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const [pixel, drag, frame] = [this.#pixel(event), this.#drag, this.#frame]
    if (!frame) return
    if (drag?.moves) return this.#pan((drag.pixel - pixel) / (frame.right - frame.left), drag.view)
    if (drag) {
      this.#selection.hidden = false
      this.#selection.style.left = `${Math.min(pixel, drag.pixel)}px`
      this.#selection.style.width = `${Math.abs(pixel - drag.pixel)}px`
    }
    this.#pointNear(pixel, event.clientY - this.element.getBoundingClientRect().top, frame)
  }

  /** @param {PointerEvent} [event] */
  #release(event) {
    const drag = this.#drag
    this.#drag = undefined
    this.#selection.hidden = true
    if (!event || !drag || drag.moves) return
    const [from, to] = [drag.pixel, this.#pixel(event)].sort((a, b) => a - b)
    if (to - from >= LEAST_DRAG_PIXELS) this.#go([this.#valueAt(from), this.#valueAt(to)])
  }

  /** @param {WheelEvent} event A plain turn of the wheel is left to scroll the page. A pinch comes with Ctrl. */
  #wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return
    event.preventDefault()
    this.#zoom(Math.exp(Math.min(Math.max(event.deltaY, -40), 40) / 100), this.#valueAt(this.#pixel(event)))
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const action = {
      '+': () => this.#zoom(0.5),
      '=': () => this.#zoom(0.5),
      '-': () => this.#zoom(2),
      0: () => this.#go(this.#scene.extent),
      ArrowLeft: () => this.#pan(-0.25),
      ArrowRight: () => this.#pan(0.25),
      ',': () => this.#step(-1),
      '.': () => this.#step(1),
    }[event.key]
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return
    event.preventDefault()
    action()
  }

  /** @param {1 | -1} by */
  #step(by) {
    const { line, index } = this.#pointed
    const [x, [from, to]] = [this.#scene.lines[line]?.x ?? [], this.#view]
    const next = index >= 0 ? index + by : by > 0 ? search(x, from) : x.findLastIndex((it) => it <= to)
    if (x[next] >= from && x[next] <= to) this.#point(line, next)
  }

  /**
   * Describes the nearest of the points that are about under the pointer, so that a thin spike is easy to hit.
   * @param {number} pixel
   * @param {number} height
   * @param {import('./draw.js').Frame} frame
   */
  #pointNear(pixel, height, { toX, toY }) {
    let best = { line: 0, index: -1, distance: Infinity }
    this.#scene.lines.forEach(({ x, y, low = y, high = y }, line) => {
      const [start, end] = [-4, 4].map((offset) => search(x, this.#valueAt(pixel + offset)))
      for (let index = Math.max(start - 1, 0); index <= end; index++) {
        if (!(x[index] >= this.#view[0] && x[index] <= this.#view[1])) continue
        const away = Math.max(toY(high[index]) - height, height - toY(low[index]), 0)
        const distance = Math.abs(toX(x[index]) - pixel) + Math.min(away / 10, 20)
        if (distance < best.distance) best = { line, index, distance }
      }
    })
    this.#point(best.line, best.index)
  }

  /**
   * @param {number} line
   * @param {number} index Or -1 for none.
   */
  #point(line, index) {
    this.#pointed = { line, index }
    this.#tip.hidden = this.#marker.hidden = index < 0
    if (index < 0 || !this.#frame) return
    const { x, y, describe } = this.#scene.lines[line]
    const [left, top] = [this.#frame.toX(x[index]), this.#frame.toY(y[index])]
    Object.assign(this.#marker.style, { left: `${left}px`, top: `${top}px`, color: `var(--line-${line % COLOURS})` })
    fill(this.#tip, describe(index))
    const fitsRight = left + 14 + this.#tip.offsetWidth < this.element.clientWidth
    this.#tip.style.left = `${Math.max(fitsRight ? left + 14 : left - 14 - this.#tip.offsetWidth, 0)}px`
  }
}

/**
 * A tip's heading, and its names and values.
 * @param {import('../lib/dom.js').Child} heading
 * @param {[import('../lib/dom.js').Child, string][]} facts
 */
export function tip(heading, ...facts) {
  return [h('strong', {}, heading), ...facts.map(([name, value]) => h('div', {}, h('span', {}, name), h('b', {}, value)))]
}
