// The WebApp operator on controller-runtime, for the benchmark: cached reads, writes only on a
// difference, label-filtered caches without managedFields, 16 workers and no client rate limit.
package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"log"

	"github.com/go-logr/logr/funcr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

const nameLabel = "app.kubernetes.io/name"

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	app := &WebApp{}
	if err := r.Get(ctx, request.NamespacedName, app); err != nil || !app.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	named := metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name}
	selector := map[string]string{nameLabel: "webapp", "app.kubernetes.io/instance": app.Name}
	ensure := func(child client.Object, mutate func()) error {
		_, err := controllerutil.CreateOrUpdate(ctx, r.Client, child, func() error {
			child.SetLabels(labels.Merge(child.GetLabels(), selector))
			mutate()
			return ctrl.SetControllerReference(app, child, r.Scheme())
		})
		return err
	}

	configMap := &corev1.ConfigMap{ObjectMeta: named}
	if app.Spec.Config != nil {
		if err := ensure(configMap, func() { configMap.Data = app.Spec.Config }); err != nil {
			return ctrl.Result{}, err
		}
	} else if r.Get(ctx, request.NamespacedName, configMap) == nil && metav1.IsControlledBy(configMap, app) {
		if err := r.Delete(ctx, configMap); client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
	}
	service := &corev1.Service{ObjectMeta: named}
	if err := ensure(service, func() {
		service.Spec.Selector = selector
		port := app.Spec.Port
		service.Spec.Ports = []corev1.ServicePort{{Port: port, Protocol: "TCP", TargetPort: intstr.FromInt32(port)}}
	}); err != nil {
		return ctrl.Result{}, err
	}
	deployment := &appsv1.Deployment{ObjectMeta: named}
	if err := ensure(deployment, func() { shape(deployment, app, selector) }); err != nil {
		return ctrl.Result{}, err
	}

	before := app.clone()
	synced := metav1.Condition{Type: "Synced", Status: "True", Reason: "Synced", ObservedGeneration: app.Generation}
	changed := meta.SetStatusCondition(&app.Status.Conditions, synced)
	app.Status.ObservedGeneration, app.Status.ReadyReplicas = app.Generation, deployment.Status.ReadyReplicas
	if !changed && before.Status.ReadyReplicas == app.Status.ReadyReplicas {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, r.Status().Update(ctx, app)
}

// Sets only the fields that the operator cares about, so that the server's defaults make no difference.
func shape(deployment *appsv1.Deployment, app *WebApp, selector map[string]string) {
	if app.Spec.Replicas != nil {
		deployment.Spec.Replicas = app.Spec.Replicas
	}
	deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: selector}
	template := &deployment.Spec.Template
	template.Labels = selector
	config, _ := json.Marshal(app.Spec.Config)
	checksum := sha256.Sum256(config)
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, "checksum/config", hex.EncodeToString(checksum[:8]))
	if len(template.Spec.Containers) == 0 {
		template.Spec.Containers = []corev1.Container{{Name: "app"}}
	}
	container := &template.Spec.Containers[0]
	container.Image = app.Spec.Image
	container.Ports = []corev1.ContainerPort{{ContainerPort: app.Spec.Port, Protocol: "TCP"}}
	container.EnvFrom = nil
	if app.Spec.Config != nil {
		source := &corev1.ConfigMapEnvSource{Name: app.Name}
		container.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: source}}
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctrl.SetLogger(funcr.New(func(_, line string) { log.Print(line) }, funcr.Options{}))
	scheme := runtime.NewScheme()
	must(corev1.AddToScheme(scheme))
	must(appsv1.AddToScheme(scheme))
	scheme.AddKnownTypes(groupVersion, &WebApp{}, &WebAppList{})
	metav1.AddToGroupVersion(scheme, groupVersion)

	config := ctrl.GetConfigOrDie()
	config.QPS = -1
	ours := cache.ByObject{Label: labels.SelectorFromSet(labels.Set{nameLabel: "webapp"})}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:  scheme,
		Metrics: metrics.Options{BindAddress: "0"},
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject: map[client.Object]cache.ByObject{
				&appsv1.Deployment{}: ours, &corev1.Service{}: ours, &corev1.ConfigMap{}: ours,
			},
		},
	})
	must(err)
	must(ctrl.NewControllerManagedBy(manager).
		For(&WebApp{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&appsv1.Deployment{}).Owns(&corev1.Service{}).Owns(&corev1.ConfigMap{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 16}).
		Complete(reconciler{manager.GetClient()}))
	must(manager.Start(ctrl.SetupSignalHandler()))
}
